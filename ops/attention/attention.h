#pragma once

#include "reel/core/jagged.h"
#include "reel/core/target_rows.h"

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
  // The constant that divides HSTU's weights. Sequences may be longer. For either kind, a GPU also
  // takes it as a hint of how long they are when it chooses its kernels.
  int64_t max_len = 1;
  // The rate at which weights are dropped inside a NoiseScope.
  double dropout = 0;
};

inline constexpr int64_t kMaxBiasDistances = 256;
inline constexpr int64_t kBiasTimeBuckets = 128;

// Learned terms for how far back a key lies, as in HSTU. All heads share them. The score of query i
// for key j, once softmax has scaled it, gains
//
//   by_distance[min(i - j, distances - 1)] + by_time[bucket(|time of query i - times[j]|)]
//
// Each doubling of the gap spans two buckets. They begin at 0, 1, 2, 3, 4, 6, 8, 12, 16 and so on.
struct AttentionBias {
  // [distances], at most kMaxBiasDistances. Both tables are f32, or f64 beside an f64 q.
  Tensor by_distance;
  // Optional: [kBiasTimeBuckets], with i64 [rows] times in any one unit.
  Tensor by_time;
  Tensor times;
  // Optional, i64 [sequences]. With them a query has the time of the row after it, and a sequence's
  // last has that of its request. Without them it has its own.
  Tensor requests;
};

// Each row attends, head by head, to the rows of its sequence up to and including itself.
//
// q, k and v are [rows, heads * head_dim] in one dtype, and may be column views of one projection;
// they must be the same sequences. No [length, length] matrix is stored. On a GPU, bf16 and f16 run
// on tensor cores, and without being copied if head_dim is a multiple of 8.
//
// The last `num_targets[b]` rows of sequence b are targets, such as candidates to be ranked, and
// the rows before them are its history. A target attends to the history and to itself, and not to
// other targets. The bias takes each target as the row after the history. If it has requests, the
// targets and the last row of the history have the request's time.
Jagged CausalAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options, const AttentionBias& bias = {},
                       const Indices& num_targets = {});

// The same for targets that may lie anywhere. Distances count only the rows of history. With
// requests a query has the time of the row after it, so a target should have that of the next row
// of history, or else of the request.
Jagged AttentionWithTargets(const Jagged& q, const Jagged& k, const Jagged& v,
                            const AttentionOptions& options, const AttentionBias& bias,
                            const TargetRows& targets);

}  // namespace reel
