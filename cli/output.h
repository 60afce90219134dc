#pragma once

#include <iostream>
#include <string_view>

#include "reel/serve/model.h"
#include "reel/train/report.h"

namespace reel::cli {

// Tables for people.
void PrintEvaluation(const Evaluation& evaluation);
void PrintReport(const RunReport& report, std::string_view directory);

// CSV.
inline constexpr std::string_view kRecommendationHeader = "user,rank,item,score\n";
void PrintRecommendation(std::string_view user, const Recommendation& recommendation);
void PrintEvents(const Log& log);

template <typename... Parts>
void Warn(const Parts&... parts) {
  ((std::cerr << "reel: warning: ") << ... << parts) << '\n';
}

}  // namespace reel::cli
