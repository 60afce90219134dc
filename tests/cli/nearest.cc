#include "reel/tests/cli/nearest.h"

#include <hnswlib/hnswlib.h>

namespace reel {

std::vector<std::vector<std::pair<size_t, float>>> NearestByHnswlib(
    const std::vector<std::vector<float>>& items, const std::vector<std::vector<float>>& queries,
    size_t k) {
  hnswlib::InnerProductSpace space(items.front().size());
  hnswlib::HierarchicalNSW<float> index(&space, items.size(), /*M=*/32);
  for (size_t item = 0; item < items.size(); ++item) index.addPoint(items[item].data(), item);
  index.setEf(items.size());
  std::vector<std::vector<std::pair<size_t, float>>> nearest;
  for (const std::vector<float>& query : queries) {
    auto& own = nearest.emplace_back();
    for (const auto& [distance, item] : index.searchKnnCloserFirst(query.data(), k))
      own.emplace_back(item, 1 - distance);
  }
  return nearest;
}

}  // namespace reel
