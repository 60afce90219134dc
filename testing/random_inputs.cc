#include "reel/testing/random_inputs.h"

#include <algorithm>
#include <numeric>

#include "reel/core/context.h"

namespace reel {

Segments SegmentsOf(const std::vector<int64_t>& lengths, int64_t spare_rows) {
  const int64_t rows = std::accumulate(lengths.begin(), lengths.end(), spare_rows);
  return Segments::FromLengths(lengths, Capacity{rows, std::ssize(lengths)});
}

Jagged RandomJagged(const std::vector<int64_t>& lengths, int64_t dim, int64_t spare_rows) {
  const Segments segments = SegmentsOf(lengths, spare_rows);
  return {RandomNormal({segments.rows(), dim}), segments};
}

Jagged RandomIds(const std::vector<int64_t>& lengths, int64_t count, int64_t spare_rows) {
  const Segments segments = SegmentsOf(lengths, spare_rows);
  std::vector<int32_t> ids(segments.rows(), -1);
  std::generate(ids.begin(), ids.end() - spare_rows,
                [&] { return static_cast<int32_t>(Context::Current().random().Below(count)); });
  return {Tensor::Of(ids), segments};
}

}  // namespace reel
