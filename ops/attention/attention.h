#pragma once

#include "reel/core/jagged.h"

namespace reel {

enum class AttentionKind : uint8_t {
  kSoftmax,  // weights softmax(q · k / sqrt(head_dim))
  kHstu,     // weights SiLU(q · k) / max_len
};

// The widest head. The limit is the GPU's, and holds on the CPU too so that models move freely.
inline constexpr int64_t kMaxHeadDim = 256;

struct AttentionOptions {
  AttentionKind kind = AttentionKind::kSoftmax;
  int64_t heads = 1;
  // The constant that divides HSTU's weights. Sequences may be longer.
  int64_t max_len = 1;
};

// Each row attends, head by head, to the rows of its sequence up to and including itself.
//
// q, k and v are [rows, heads * head_dim] in one dtype, and may be column views of one projection;
// the sequences are q's. No [length, length] matrix is stored. On a GPU, bf16 heads of 8 to 128
// values, in steps of 8, run on tensor cores.
Jagged CausalAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options);

}  // namespace reel
