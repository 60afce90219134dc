// A logistic regression with four weights, which the labels' baseline and their calibration share.
#pragma once

#include <array>
#include <span>

namespace reel::internal {

using LogisticWeights = std::array<double, 4>;

struct LogisticCase {
  // The sigmoid of `offset` plus the weighted inputs.
  double Chance(const LogisticWeights& weights) const;

  double offset = 0;
  LogisticWeights inputs = {};
  bool happened = false;
};

// The likeliest weights, under a normal prior around 0 with this deviation.
LogisticWeights FitLogistic(std::span<const LogisticCase> cases, double deviation);

}  // namespace reel::internal
