#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "reel/train/eval/metrics.h"

namespace reel {

// The mean loss of the steps since the point before.
struct LossPoint {
  int64_t step = 0;
  // How many epochs are done, with a fraction.
  double epoch = 0;
  double loss = 0;
  double learning_rate = 0;

  bool operator==(const LossPoint&) const = default;
};

struct ValidationPoint {
  int64_t step = 0;
  int64_t epoch = 0;
  Metrics metrics;

  bool operator==(const ValidationPoint&) const = default;
};

// How a run has gone so far.
struct Curves {
  // About 500 points a run, and at least one an epoch.
  std::vector<LossPoint> loss;
  std::vector<ValidationPoint> validation;

  // The first with the best deciding metric. Null if there is none.
  const ValidationPoint* Best() const {
    const auto score = [](const ValidationPoint& point) {
      return point.metrics.Deciding().Merit();
    };
    return validation.empty() ? nullptr : &*std::ranges::max_element(validation, {}, score);
  }
  // How many validations have come after it.
  int64_t SinceBest() const { return validation.empty() ? 0 : &validation.back() - Best(); }

  bool operator==(const Curves&) const = default;
};

}  // namespace reel
