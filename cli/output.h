#pragma once

#include <iostream>
#include <optional>
#include <string_view>

#include "reel/data/read/item_file.h"
#include "reel/data/read_log.h"
#include "reel/serve/model.h"
#include "reel/serve/scores.h"
#include "reel/train/run/files.h"
#include "reel/train/run_report.h"

namespace reel::cli {

// Tables for people.
void PrintEvaluation(const Evaluation& evaluation);
void PrintReport(const RunReport& report, std::string_view directory);

// Adds to the status of a run that was stopped where its checkpoint is.
absl::Status WithAdviceToResume(const absl::Status& status, std::string_view directory,
                                IfExists if_exists = IfExists::kResume);

// On stderr: a log's size, its columns, and what to beware of.
void PrintReading(const LogSource& source, const Log& log, const LogReading& reading);
void PrintColumns(const LogReading& reading);
void PrintFeatures(const Log& log, const LogReading& reading, std::ostream& out);

// Says why, if the key `device` leaves the choice open and no GPU can be used.
void ExplainCpu(const std::string& device);

// Makes a field of CSV of an id. Unless it is `raw` it is safe to open in a spreadsheet, and either
// way it is safe on a terminal.
using IdFormat = std::string (*)(std::string_view);
IdFormat StartCsv(bool raw);

void PrintEvents(const Log& log, IdFormat format);

// Each after a comma. NaN is an empty field.
void PrintScores(std::span<const float> scores);

struct RecommendationPrinter {
  // `start` names the columns up to the score.
  void PrintHeader(const char* start, const std::vector<std::string>& labels) const;
  void Print(std::string_view user, const Recommendation& recommendation,
             const Scores& scores) const;

  IdFormat format;
  // With them, there is a last column.
  std::optional<Titles> titles;
};

template <typename... Parts>
void Warn(const Parts&... parts) {
  ((std::cerr << "reel: warning: ") << ... << parts) << '\n';
}

}  // namespace reel::cli
