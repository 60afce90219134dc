#include "reel/core/graph.h"

#include <cstddef>
#include <cstring>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/device_context.h"
#include "reel/core/internal/flat_buffer.h"

namespace reel {

Graph::Graph(std::function<void()> work)
    : replay_(Context::Current().backend().Capture(std::move(work))) {}

InputBuffer::InputBuffer(std::span<Tensor* const> tensors) {
  // Packed, the inputs of a stream's step fit a Parcel.
  internal::FlatBuffer flat =
      internal::FlatBufferFor(tensors, DType::kU8, CurrentDevice(), /*packs_tiny=*/true);
  buffer_ = std::move(flat.whole);
  slots_ = std::move(flat.parts);
  Load(tensors);
  for (size_t i = 0; i < tensors.size(); ++i) *tensors[i] = slots_[i];
}

void InputBuffer::Load(std::span<Tensor* const> tensors) const {
  Require(tensors.size() == slots_.size(), "InputBuffer", "got ", tensors.size(), " tensors for ",
          slots_.size(), " slots");
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& value = *tensors[i];
    const Tensor& slot = slots_[i];
    if (!value.defined() && !slot.defined()) continue;
    if (slot.defined()) slot.MarkChanged(value);
    Require(value.defined() && slot.defined() && value.device() == Device::Cpu() &&
                value.contiguous() && value.dtype() == slot.dtype() &&
                value.shape() == slot.shape(),
            "InputBuffer", "cannot load ", value, " into ", slot);
  }
  if (buffer_.size() == 0) return;
  Context::For(buffer_.device()).backend().Upload(buffer_.raw(), buffer_.bytes(), [&](void* host) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!slots_[i].defined() || slots_[i].size() == 0) continue;
      const ptrdiff_t offset =
          static_cast<std::byte*>(slots_[i].raw()) - static_cast<std::byte*>(buffer_.raw());
      std::memcpy(static_cast<std::byte*>(host) + offset, tensors[i]->raw(), slots_[i].bytes());
    }
  });
}

}  // namespace reel
