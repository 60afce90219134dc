#pragma once

#include <map>
#include <string>

#include "reel/data/log.h"
#include "reel/data/visits.h"

namespace reel {

// The weight of each type of event that is to be predicted. If it is empty, all are, and alike.
using TargetTypes = std::map<std::string, double>;

// Tells which of a log's events are targets. A model reads the others, and predicts none of them.
class TargetWeights {
 public:
  TargetWeights() = default;
  TargetWeights(const Log& log, const TargetTypes& types);

  // Whether every event weighs 1.
  bool uniform() const { return weights_->empty(); }
  float Of(const History& history, int64_t event) const {
    return uniform() ? 1 : weights_[history.details.empty() ? 0 : history.details[event]];
  }
  // The highest among the events from `begin` up to `end`.
  float Most(const History& history, int64_t begin, int64_t end) const;

  // As in Pace, counting only the steps that have a target.
  int64_t After(Pace pace, const History& history, int64_t place, int64_t steps) const;
  int64_t Before(Pace pace, const History& history, int64_t place, int64_t steps) const;
  // The start of the first such step from `place` on, or else the history's end.
  int64_t Next(Pace pace, const History& history, int64_t place) const;

 private:
  // By an event's details.
  SharedArray<float> weights_;
};

}  // namespace reel
