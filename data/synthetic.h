#pragma once

#include <cstdint>

#include "reel/core/config.h"
#include "reel/data/log.h"

namespace reel {

struct SyntheticLogOptions {
  int64_t users = 2000;
  int64_t items = 500;
  int64_t min_len = 10;
  int64_t max_len = 50;
  double noise = 0.3;
  int64_t seed = 1;

  void Declare(Keys keys);
};

// Invents a log with order and timing to learn. Each item has two successors: one that follows it
// within a visit, and another that follows it when it opened a visit after a long break. With
// probability `noise`, or where the successor would be a repeat, a user picks by popularity
// instead. No user takes an item twice.
Log GenerateLog(const SyntheticLogOptions& options);

}  // namespace reel
