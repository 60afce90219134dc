// The one choice of the kernels that compute CausalAttention. It depends on shapes alone, so both
// passes and every replay of a graph take the same ones.
#pragma once

#include <cstdint>
#include <string_view>

#include "reel/core/dtype.h"

namespace reel::internal {

enum class AttentionPath : uint8_t {
  kCpu,
  // A GPU's plain arithmetic, which f32 needs.
  kScalar,
  // Tensor cores of any GPU, with many small blocks.
  kShort,
  // Hopper's pipeline, for bf16 without a bias or dropout.
  kLong,
};

struct AttentionShape {
  DType dtype = DType::kBF16;
  int64_t rows = 0;
  int64_t sequences = 0;
  int64_t heads = 1;
  int64_t head_dim = 0;
  int64_t max_len = 1;
  // A bias, dropout or scattered targets.
  bool has_extras = false;
};

struct GpuAbilities {
  bool runs_sm90a = false;
  int shared_bytes = 0;
};

AttentionPath ChoosePath(const AttentionShape& shape, const GpuAbilities& gpu);

// What a profile and a tape call the op on this path.
std::string_view NameOf(AttentionPath path);

}  // namespace reel::internal
