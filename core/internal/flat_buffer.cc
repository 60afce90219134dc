#include "reel/core/internal/flat_buffer.h"

#include <cstddef>

#include "reel/core/internal/math.h"

namespace reel::internal {
namespace {

int64_t PaddedBytes(const Tensor& tensor) {
  constexpr int64_t kAlignment = 256;
  return tensor.defined() ? RoundUp(tensor.bytes(), kAlignment) : 0;
}

}  // namespace

FlatBuffer FlatBufferFor(std::span<Tensor* const> models, DType dtype, Device device) {
  int64_t bytes = 0;
  for (const Tensor* model : models) bytes += PaddedBytes(*model);
  FlatBuffer flat = {.whole = Tensor::Zeros({bytes / SizeOf(dtype)}, dtype, device)};
  auto* next = static_cast<std::byte*>(flat.whole.raw());
  for (const Tensor* model : models) {
    const std::shared_ptr<void> memory(flat.whole.storage()->memory, next);
    flat.parts.push_back(
        model->defined() ? Tensor::Wrap(memory, model->shape(), model->dtype(), device) : Tensor());
    next += PaddedBytes(*model);
  }
  return flat;
}

}  // namespace reel::internal
