#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace reel {

// For each query, the places of the `k` items with the highest dot products, and those products.
std::vector<std::vector<std::pair<size_t, float>>> NearestByHnswlib(
    const std::vector<std::vector<float>>& items, const std::vector<std::vector<float>>& queries,
    size_t k);

}  // namespace reel
