// A logistic regression with three weights, which the labels' baseline and their calibration share.
#pragma once

#include <array>
#include <span>

namespace reel::internal {

using LogisticWeights = std::array<double, 3>;

struct LogisticCase {
  // The sigmoid of `offset` plus the weighted inputs.
  double Chance(const LogisticWeights& weights) const;

  double offset = 0;
  LogisticWeights inputs = {};
  bool happened = false;
};

// Of a chance, which is kept a little inside 0 and 1.
double LogOdds(double chance);

// The likeliest weights, under a normal prior around 0 with this deviation.
LogisticWeights FitLogistic(std::span<const LogisticCase> cases, double deviation);

}  // namespace reel::internal
