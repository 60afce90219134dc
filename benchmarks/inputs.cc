#include "reel/benchmarks/inputs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/context.h"

namespace reel::bench {

Tensor RandomTensor(const Shape& shape, DType dtype) {
  constexpr int64_t kDrawn = 100'003;
  const Tensor values = Tensor::Empty({shape.size()}, dtype);
  int64_t filled = std::min(kDrawn, shape.size());
  values.Rows(0, filled).CopyFrom(RandomNormal({filled}));
  for (; filled < shape.size(); filled *= 2) {
    const int64_t count = std::min(filled, shape.size() - filled);
    values.Rows(filled, filled + count).CopyFrom(values.Rows(0, count));
  }
  return values.Reshape(shape);
}

Tensor RandomTokens(const Shape& shape, int64_t vocab) {
  std::vector<int64_t> tokens(shape.size());
  for (int64_t& token : tokens) token = Context::Current().random().Below(vocab);
  return Tensor::Of(tokens).Reshape(shape);
}

Tensor RisingTimes(int64_t rows) {
  std::vector<int64_t> times(rows);
  int64_t now = 0;
  for (int64_t i = 0; i < rows; ++i) times[i] = now += 1 + i * 104729 % 7200;
  return Tensor::Of(times);
}

std::vector<int64_t> JaggedLengths(int64_t batch, int64_t longest) {
  std::vector<int64_t> lengths(batch);
  for (int64_t b = 0; b < batch; ++b) lengths[b] = 1 + b * 7919 % longest;
  return lengths;
}

std::vector<int64_t> ZipfLengths(int64_t rows, int64_t longest) {
  std::vector<double> totals;
  double total = 0;
  for (int64_t length = 1; length <= longest; ++length)
    totals.push_back(total += 1 / static_cast<double>(length));
  // Steps of the golden ratio cover the quantiles evenly, in a scattered order.
  std::vector<int64_t> lengths;
  for (double quantile = 0; rows > 0; rows -= lengths.back()) {
    quantile = std::fmod(quantile + std::numbers::phi, 1);
    const int64_t length =
        1 + (std::ranges::lower_bound(totals, quantile * total) - totals.begin());
    lengths.push_back(std::min(length, rows));
  }
  return lengths;
}

}  // namespace reel::bench
