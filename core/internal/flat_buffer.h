#pragma once

#include <span>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::internal {

// Several tensors in one allocation, so that one copy or one launch reaches them all.
struct FlatBuffer {
  Tensor whole;
  // Each has a Storage of its own over its share of `whole`, so the tape tells them apart.
  std::vector<Tensor> parts;
};

// A zeroed buffer of `dtype`, with a part of the shape and dtype of each of `models`, in order and
// aligned for any kernel. An undefined model gets an undefined part. With `packs_tiny`, parts that
// one load covers lie close together.
FlatBuffer FlatBufferFor(std::span<Tensor* const> models, DType dtype, Device device,
                         bool packs_tiny = false);

}  // namespace reel::internal
