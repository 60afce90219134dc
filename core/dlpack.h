#pragma once

#include "reel/core/tensor.h"

struct DLManagedTensor;

namespace reel {

// Shares a tensor's memory with another framework, which calls the result's deleter when done. A
// GPU's queued work is not waited for: call Context::Synchronize first.
DLManagedTensor* ToDLPack(const Tensor& tensor);

// Takes over another framework's tensor without a copy. Its rows must be contiguous. If this
// throws, the caller still owns `managed`.
Tensor FromDLPack(DLManagedTensor* managed);

}  // namespace reel
