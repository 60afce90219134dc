#pragma once

#include <cstdint>

#include "reel/core/tensor.h"
#include "reel/data/split.h"

namespace reel {

// What the training events say of an item before any training. Each is a log, with 0 for a usual
// item.
enum ItemPrior : uint8_t {
  // How often it occurs.
  kPopularity,
  // How often a user who takes it takes it again within a few steps.
  kRepeatRate,
  kItemPriors
};

// f32 [items, kItemPriors], on the CPU. Popularity weighs events as Ages does.
Tensor PriorsOf(const Split& split, double half_life);

}  // namespace reel
