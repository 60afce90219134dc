// How well the probabilities of a label match what happened.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "reel/train/eval/metrics.h"

namespace reel {

// One candidate.
struct Forecast {
  int32_t user = 0;
  float predicted = 0;
  bool happened = false;
};

// Some candidates whose probabilities are alike.
struct CalibrationBin {
  int64_t candidates = 0;
  // Their mean probability, and the share of them that have the label.
  double predicted = 0;
  double observed = 0;
};

struct LabelFigures {
  // The chance that a candidate with the label beats one without it. A tie counts half.
  double auc = kUndefined;
  // The same within a user, as a mean over the users who have both kinds.
  double user_auc = kUndefined;
  double log_loss = kUndefined;
  // Up to ten bins of about one size, by rising probability.
  std::vector<CalibrationBin> calibration;
};

// The forecasts of a user lie together.
LabelFigures FiguresOf(std::vector<Forecast> forecasts);

// `metrics` and then LABEL/auc, LABEL/user_auc and LABEL/log_loss for each label. Several labels
// also give "log_loss", which is their mean.
Metrics WithLabels(Metrics metrics, std::span<const std::string> labels,
                   std::span<const LabelFigures> figures);

}  // namespace reel
