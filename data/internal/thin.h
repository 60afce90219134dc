#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/data/log.h"

namespace reel::internal {

// Removes events from `order`, which lists places in `users` and `items` by user and then by time.
Thinned Thin(const Thinning& thinning, std::span<const int32_t> users,
             std::span<const int32_t> items, std::vector<size_t>& order);

}  // namespace reel::internal
