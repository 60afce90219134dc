#include "reel/core/internal/flat_buffer.h"

#include <cstddef>

#include "reel/core/internal/math.h"

namespace reel::internal {

FlatBuffer FlatBufferFor(std::span<Tensor* const> models, DType dtype, Device device,
                         bool packs_tiny) {
  constexpr int64_t kAlignment = 256;
  constexpr int64_t kOneLoad = 16;
  std::vector<int64_t> starts;
  int64_t end = 0;
  for (const Tensor* model : models) {
    const int64_t bytes = model->defined() ? model->bytes() : 0;
    const bool is_tiny = packs_tiny && bytes <= kOneLoad;
    end = starts.emplace_back(RoundUp(end, is_tiny ? kOneLoad : kAlignment)) + bytes;
  }
  FlatBuffer flat = {.whole =
                         Tensor::Zeros({RoundUp(end, kAlignment) / SizeOf(dtype)}, dtype, device)};
  for (const Tensor* model : models) {
    const std::shared_ptr<void> memory(
        flat.whole.storage()->memory,
        static_cast<std::byte*>(flat.whole.raw()) + starts[flat.parts.size()]);
    flat.parts.push_back(
        model->defined() ? Tensor::Wrap(memory, model->shape(), model->dtype(), device) : Tensor());
  }
  return flat;
}

}  // namespace reel::internal
