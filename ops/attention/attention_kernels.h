#pragma once

#include "reel/core/internal/kernel.h"
#include "reel/ops/attention/bias_kernels.h"
#include "reel/ops/attention/path.h"
#include "reel/ops/attention/sight.h"
#include "reel/ops/dropout/dropout_kernels.h"

namespace reel::internal {

// The tensors of a forward pass, which the backward pass reads again.
struct Attention {
  Sight sight() const { return {segments, num_targets, scattered.bits}; }

  AttentionKind kind;
  int64_t heads;
  int64_t head_dim;
  // Multiplies softmax's scores, or HSTU's weights.
  double scale;
  Segments segments;
  Tensor q;
  Tensor k;
  Tensor v;
  Tensor out;
  // [rows, heads] in f32 or f64: the log of each softmax's denominator. HSTU leaves it unwritten.
  Tensor log_sums;
  BiasTensors bias;
  // i64 [sequences], or undefined.
  Tensor num_targets;
  // In place of those, or undefined.
  TargetRows scattered;
  // The rate is 0 outside a NoiseScope.
  double dropout = 0;
  Noise noise;
  AttentionPath path = AttentionPath::kCpu;
};

// What dropout multiplies the weight of a query for a key by, in one head.
template <typename T>
struct HeadDropout {
  REEL_HOST_DEVICE T operator()(int64_t query, int64_t key) const {
    constexpr uint64_t kOddStride = 0xd1342543de82ef95;
    const auto distance = static_cast<uint32_t>(query - key);
    return mask.Keeps(head_key + query * kOddStride, distance / 2, distance % 2 != 0) ? kept : 0;
  }

  DropoutMask mask;
  uint64_t head_key;
  T kept;
};

template <typename T>
class WeightDropout {
 public:
  explicit WeightDropout(const Attention& attention)
      : mask_(attention.noise, attention.dropout),
        kept_(static_cast<T>(1 / (1 - attention.dropout))),
        on_(attention.dropout > 0) {}

  REEL_HOST_DEVICE bool on() const { return on_; }
  REEL_HOST_DEVICE HeadDropout<T> Of(int64_t head) const {
    return {mask_, on_ ? mask_.RowKey(head) : 0, kept_};
  }

 private:
  DropoutMask mask_;
  T kept_;
  bool on_;
};

// The same as a GPU's kernels read it, through a FloatMatrix or a Panel, and in the integers that
// those are indexed with.
template <typename Rows, typename Int>
struct AttentionView {
  explicit AttentionView(const Attention& attention)
      : softmax(attention.kind == AttentionKind::kSoftmax),
        head_dim(static_cast<Int>(attention.head_dim)),
        scale(static_cast<float>(attention.scale)),
        heads(static_cast<Int>(attention.heads)),
        sight(attention.sight()),
        q(attention.q),
        k(attention.k),
        v(attention.v),
        out(attention.out),
        log_sums(attention.log_sums),
        bias(attention.bias),
        dropout(attention) {}

  bool softmax;
  Int head_dim;
  float scale;
  Int heads;
  Sight sight;
  Rows q, k, v, out;
  Matrix<float> log_sums;
  BiasView<float> bias;
  WeightDropout<float> dropout;
};

struct AttentionGradients {
  Tensor dout;
  Tensor dq;
  Tensor dk;
  Tensor dv;
  // Of the bias's bins, if there is one.
  Tensor dbins;
  // What dq, dk and dv are multiplied by, where defined. Only aligned bf16 on a GPU has any.
  std::array<Tensor, 3> slopes;
};

// What the backward pass of softmax knows of one query in one head.
template <typename T>
struct QueryTerms {
  T log_sum = 0;
  T out_dot_dout = 0;
};

// One query against one key, in the backward pass.
template <typename T>
struct PairTerms {
  T weight;
  T dscore;
};

// `score` is q · k with any bias, and `dweight` is dout · v.
template <AttentionKind kKind, typename T>
REEL_HOST_DEVICE PairTerms<T> Differentiate(T score, T dweight, T scale, QueryTerms<T> query) {
  if constexpr (kKind == AttentionKind::kSoftmax) {
    const T weight = Exp(scale * score - query.log_sum);
    return {weight, scale * weight * (dweight - query.out_dot_dout)};
  } else {
    return {scale * SiluValue(score), scale * SiluSlope(score) * dweight};
  }
}

void Attend(CpuContext& context, const Attention& attention);
void Attend(CudaContext& context, const Attention& attention);

void AttendBackward(CpuContext& context, const Attention& attention,
                    const AttentionGradients& gradients);
void AttendBackward(CudaContext& context, const Attention& attention,
                    const AttentionGradients& gradients);

// The GPU's paths. Those on tensor cores take tensors whose heads are whole, aligned chunks.
void AttendScalar(CudaContext& context, const Attention& attention);
void AttendShort(CudaContext& context, const Attention& attention);
void AttendLong(CudaContext& context, const Attention& attention);

void AttendBackwardScalar(CudaContext& context, const Attention& attention,
                          const AttentionGradients& gradients);
void AttendBackwardShort(CudaContext& context, const Attention& attention,
                         const AttentionGradients& gradients);
void AttendBackwardLong(CudaContext& context, const Attention& attention,
                        const AttentionGradients& gradients);

}  // namespace reel::internal
