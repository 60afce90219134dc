#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/events.h"

namespace reel {

// Divides a history into the steps that a model takes. A step is one event, or with `visits` all
// the events of one second. Places count events, and each must be the start or the end of a step.
struct Pace {
  // The place that lies `steps` steps after `place`, or else the history's end.
  int64_t After(const History& history, int64_t place, int64_t steps = 1) const;
  // The same backwards.
  int64_t Before(const History& history, int64_t place, int64_t steps = 1) const;
  // Where the latest `most` steps that have a known item start.
  int64_t LatestKnown(const History& history, int64_t most) const;
  // How many steps a history has.
  int64_t Count(const History& history) const;

  // Sets `items` to the known items of the step at `place`, ascending and distinct, and returns
  // where the step ends.
  int64_t Read(const History& history, int64_t place, std::vector<int32_t>& items) const;

  bool visits = false;
};

}  // namespace reel
