// Tensor cores read rows in aligned chunks. Other bf16 heads, such as the customary ones of 50
// values, reach them as copies that are padded with zeros, which changes no product.
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/mma/panel.h"

namespace reel::internal {
namespace {

class Padding {
 public:
  explicit Padding(const Attention& attention)
      : attention_(attention), width_(RoundUp(attention.head_dim, int64_t{Panel::kChunkCols})) {}

  bool Helps() const { return attention_.q.dtype() == DType::kBF16 && width_ <= kWidestMmaHead; }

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
    return attention_.q.EmptyLike({attention_.q.rows(), attention_.heads * width_}, DType::kBF16);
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

bool TryAttendPadded(CudaContext& context, const Attention& attention) {
  const Padding padding(attention);
  if (!padding.Helps()) return false;
  const Attention padded = padding.Padded();
  if (!TryAttendOnTensorCores(context, padded)) return false;
  padding.Unpad(padded.out, attention.out);
  return true;
}

bool TryAttendBackwardPadded(CudaContext& context, const Attention& attention,
                             const AttentionGradients& gradients) {
  const Padding padding(attention);
  if (!padding.Helps()) return false;
  Attention padded = padding.Padded();
  padded.out = padding.Pad(attention.out);
  const AttentionGradients wide = {padding.Pad(gradients.dout), padding.Room(), padding.Room(),
                                   padding.Room(), gradients.dbins};
  if (!TryAttendBackwardOnTensorCores(context, padded, wide)) return false;
  padding.Unpad(wide.dq, gradients.dq);
  padding.Unpad(wide.dk, gradients.dk);
  padding.Unpad(wide.dv, gradients.dv);
  return true;
}

}  // namespace reel::internal
