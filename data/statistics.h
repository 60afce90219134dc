#pragma once

#include <cstdint>

#include "reel/data/log.h"

namespace reel {

struct LogStatistics {
  // Of users' histories. The median and the 90th percentile are lengths that occur.
  int64_t shortest = 0;
  int64_t median = 0;
  int64_t percentile_90 = 0;
  int64_t longest = 0;
  double mean = 0;
  // With under three events.
  int64_t rare_items = 0;
  // Events with an item that their user has had before, and those that follow it directly.
  int64_t repeats = 0;
  int64_t consecutive_repeats = 0;
};

// `threads` is as for ReadLog.
LogStatistics StatisticsOf(const Log& log, int64_t threads = 0);

}  // namespace reel
