#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/terms.cuh"
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/panel.h"

namespace reel::internal {
namespace {

// No strip or step of a kernel reaches further than this past the last tile of the batch.
constexpr int64_t kPaddingRows = 4 * kSide;

// A few threads work out the terms of one head of one row, two packs each.
template <typename T>
struct TermsWriter {
  __device__ void operator()(int64_t index, RowLanes /*lanes*/) const {
    const auto row = static_cast<int>(index / heads);
    const auto head = static_cast<int>(index % heads);
    const bool is_live = row < segments.live_rows();
    const float log_sum = log_sums[std::min(row, out.rows - 1)][head];
    const auto load = [&](const Panel& panel, int col) {
      const BFloat16* bits =
          panel.At(std::min(row, panel.rows - 1), head * head_dim + (col < head_dim ? col : 0));
      return Pack::Of(Vector<T, Pack::kSize>::Load(reinterpret_cast<const T*>(bits)));
    };
    float dot = 0;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const auto col = static_cast<int>(threadIdx.x + i * blockDim.x) * Pack::kSize;
      const float part = load(out, col).Dot(load(dout, col));
      dot += col < head_dim ? part : 0;
    }
    dot = RowLanes::SumInStep(dot);
    if (threadIdx.x > 0) return;
    terms.Of(head)[row] = is_live ? Terms{log_sum * kLog2E, dot} : Terms{};
  }

  SegmentsView segments;
  int heads;
  int head_dim;
  Panel out;
  Panel dout;
  Matrix<float> log_sums;
  TermsView terms;
};

}  // namespace

QueryTermsTable::QueryTermsTable(CudaContext& context, const Attention& attention,
                                 const Tensor& dout) {
  if (attention.kind != AttentionKind::kSoftmax || dout.size() == 0) return;
  const int64_t stride = RoundUp(dout.rows(), int64_t{kSide}) + kPaddingRows;
  memory_ = dout.EmptyLike({attention.heads * stride, sizeof(Terms)}, DType::kU8);
  view_ = {static_cast<Terms*>(memory_.raw()), stride};
  WithHalfType(dout, [&]<typename T>() {
    ForEachRowWith(context, memory_.rows(), CeilDiv(attention.head_dim, 2 * Pack::kSize),
                   TermsWriter<T>{.segments = SegmentsView(attention.segments),
                                  .heads = static_cast<int>(attention.heads),
                                  .head_dim = static_cast<int>(attention.head_dim),
                                  .out = HalfPanel(attention.out),
                                  .dout = HalfPanel(dout),
                                  .log_sums = Matrix<float>(attention.log_sums),
                                  .terms = view_});
  });
}

}  // namespace reel::internal
