#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel::internal {
namespace {

void WriteSparseRow(const TokenView& tokens, RowRange window, int64_t entries, int32_t* ids,
                    float* weights) {
  int count = 0;
  int64_t nearest = 0;
  float total = 0;
  for (int64_t at = window.begin; at < window.end && count < entries; ++at) {
    const int64_t token = tokens[at];
    if (!tokens.IsValid(token) || std::find(ids, ids + count, token) != ids + count) continue;
    if (count == 0) nearest = at;
    ids[count] = static_cast<int32_t>(token);
    weights[count] = std::exp(static_cast<float>(nearest - at));
    total += weights[count++];
  }
  for (int i = 0; i < count; ++i) weights[i] /= total;
  std::fill(ids + count, ids + entries, -1);
  std::fill(weights + count, weights + entries, 0);
}

}  // namespace

template <typename Windows>
void WriteSparseTargets(CpuContext& context, const SparseWriter<Windows>& writer) {
  const auto& [windows, tokens, ids, weights] = writer;
  ParallelFor(context, ids.rows, ids.cols * ids.cols, [&](int64_t row) {
    WriteSparseRow(tokens, windows(row), ids.cols, ids[row], weights[row]);
  });
}

template void WriteSparseTargets(CpuContext&, const SparseWriter<PaddedWindows>&);
template void WriteSparseTargets(CpuContext&, const SparseWriter<JaggedWindows>&);

void WriteDenseTargets(CpuContext& context, const PaddedWindows& windows, const TokenView& tokens,
                       const Tensor& out) {
  WithStorageType(out.dtype(), [&]<typename T>() {
    const Matrix<T> scores(out);
    const auto absent = static_cast<T>(-kInfinity<Wide<T>>);
    std::vector<T> by_distance(windows.window);
    for (int64_t distance = 0; distance < windows.window; ++distance)
      by_distance[distance] = static_cast<T>(static_cast<Wide<T>>(windows.window - distance));

    ParallelFor(context, scores.rows, scores.cols + windows.window, [&](int64_t row) {
      std::fill_n(scores[row], scores.cols, absent);
      // The nearest occurrence is written last.
      const RowRange window = windows(row);
      for (int64_t at = window.end - 1; at >= window.begin; --at) {
        if (const int64_t token = tokens[at]; tokens.IsValid(token))
          scores[row][token] = by_distance[at - window.begin];
      }
    });
  });
}

}  // namespace reel::internal
