#include "reel/ops/attention/path.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "reel/core/internal/cuda_context.h"

namespace reel::internal {
namespace {

// A guess at the length of the sequence that a typical row is in. Only the GPU knows the lengths.
// Most rows are in sequences that are longer than the mean, and few are longer than max_len.
double TypicalLength(const AttentionShape& shape) {
  const auto rows = static_cast<double>(shape.rows);
  const double mean = rows / static_cast<double>(shape.sequences);
  return std::sqrt(mean * std::clamp(static_cast<double>(shape.max_len), mean, rows));
}

// The long kernels take longer to start, and longer for each row. They make up for that in pairs.
bool LongKernelsPay(const AttentionShape& shape) {
  struct BreakEven {
    // The length at which they are level in a huge batch.
    double length;
    // The pairs beyond that length that pay for their start.
    double pairs;
  };
  // Measured on an H100 for both passes together, with heads of 64, 128 and 256 values.
  constexpr std::array<BreakEven, 3> kByWidth = {{{340, 32e6}, {425, 18e6}, {280, 0.2e6}}};
  const auto [length, pairs] = kByWidth.at(std::min<int64_t>((shape.head_dim - 1) / 64, 2));
  return static_cast<double>(shape.rows * shape.heads) * (TypicalLength(shape) - length) >= pairs;
}

}  // namespace

AttentionPath ChoosePath(const AttentionShape& shape, const GpuAbilities& gpu) {
  if (shape.dtype == DType::kF32) return AttentionPath::kScalar;
  const bool can_be_long = gpu.runs_sm90a && gpu.shared_bytes >= kHopperSharedBytes &&
                           shape.dtype == DType::kBF16 && !shape.has_extras &&
                           shape.sequences > 0 && shape.head_dim > 0;
  return can_be_long && LongKernelsPay(shape) ? AttentionPath::kLong : AttentionPath::kShort;
}

std::string_view NameOf(AttentionPath path) {
  constexpr std::array<std::string_view, 4> kNames = {"CausalAttention", "CausalAttention (scalar)",
                                                      "CausalAttention (short)",
                                                      "CausalAttention (long)"};
  return kNames.at(static_cast<size_t>(path));
}

}  // namespace reel::internal
