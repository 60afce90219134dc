// Sends attention down its path on a GPU. Tensor cores read rows in aligned chunks. Other heads,
// such as the customary ones of 50 values, reach them as copies that are padded with zeros, which
// changes no product.
#include <algorithm>

#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/mma/panel.h"

namespace reel::internal {
namespace {

class Padding {
 public:
  explicit Padding(const Attention& attention)
      : attention_(attention), width_(RoundUp(attention.head_dim, int64_t{Panel::kChunkCols})) {}

  bool IsNeededBy(std::initializer_list<Tensor> tensors) const {
    return width_ != attention_.head_dim || !std::ranges::all_of(tensors, Panel::HasChunks);
  }

  // The forward pass on such copies. Its `out` is yet to be filled.
  Attention Padded() const {
    Attention padded = attention_;
    padded.head_dim = width_;
    padded.q = Pad(attention_.q);
    padded.k = Pad(attention_.k);
    padded.v = Pad(attention_.v);
    padded.out = Room();
    return padded;
  }

  Tensor Room() const {
    return attention_.q.EmptyLike({attention_.q.rows(), attention_.heads * width_},
                                  attention_.q.dtype());
  }

  Tensor Pad(const Tensor& plain) const {
    Tensor padded = Room();
    padded.SetZero();
    for (int64_t head = 0; head < attention_.heads; ++head)
      Head(padded, head).CopyFrom(Head(plain, head));
    return padded;
  }

  void Unpad(const Tensor& padded, const Tensor& plain) const {
    for (int64_t head = 0; head < attention_.heads; ++head)
      Head(plain, head).CopyFrom(Head(padded, head));
  }

 private:
  // Of either kind of tensor, without any padding.
  Tensor Head(const Tensor& tensor, int64_t head) const {
    const int64_t first = tensor.cols() / attention_.heads * head;
    return tensor.Columns(first, first + attention_.head_dim);
  }

  const Attention& attention_;
  int64_t width_;
};

}  // namespace

void Attend(CudaContext& context, const Attention& attention) {
  if (attention.path == AttentionPath::kScalar) {
    AttendScalar(context, attention);
    return;
  }
  const auto attend = attention.path == AttentionPath::kLong ? AttendLong : AttendShort;
  const Padding padding(attention);
  if (!padding.IsNeededBy({attention.q, attention.k, attention.v})) {
    attend(context, attention);
    return;
  }
  const Attention padded = padding.Padded();
  attend(context, padded);
  padding.Unpad(padded.out, attention.out);
}

void AttendBackward(CudaContext& context, const Attention& attention,
                    const AttentionGradients& gradients) {
  if (attention.path == AttentionPath::kScalar) {
    AttendBackwardScalar(context, attention, gradients);
    return;
  }
  const auto attend =
      attention.path == AttentionPath::kLong ? AttendBackwardLong : AttendBackwardShort;
  const auto& [dout, dq, dk, dv, dbins, slopes] = gradients;
  const Padding padding(attention);
  if (!padding.IsNeededBy({attention.q, attention.k, attention.v, dout, dq, dk, dv})) {
    attend(context, attention, gradients);
    return;
  }
  Attention padded = padding.Padded();
  padded.out = padding.Pad(attention.out);
  const AttentionGradients wide = {padding.Pad(dout), padding.Room(), padding.Room(),
                                   padding.Room(), dbins};
  attend(context, padded, wide);
  padding.Unpad(wide.dq, dq);
  padding.Unpad(wide.dk, dk);
  padding.Unpad(wide.dv, dv);
}

}  // namespace reel::internal
