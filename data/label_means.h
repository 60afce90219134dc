// How often items and users have had each label.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/labels.h"
#include "reel/data/split.h"

namespace reel {

// Of a chance, which is kept a little inside 0 and 1.
double LogOdds(double chance);

// How far some events lean towards a label whose overall rate is `rate`: the log odds of their
// share, smoothed as if there had been five more at that rate, less those of the rate.
double Lean(double hits, double events, double rate);

// Of a split's training events.
struct LabelMeans {
  LabelMeans(const Split& split, const Labels& labels);

  // For each label.
  std::vector<double> rates;
  // For each item in turn, and each label.
  std::vector<float> item_leans;
};

}  // namespace reel
