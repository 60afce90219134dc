// Losses that compare two tensors of one shape element by element. Both tensors get gradients.
#pragma once

#include <cstdint>

#include "reel/core/tensor.h"

namespace reel {

// kMean and kSum give a scalar, and count spare rows. To leave those out, weigh the result of
// kNone.
enum class Reduction : uint8_t { kMean, kSum, kNone };

// (predictions - targets)².
Tensor SquaredError(const Tensor& predictions, const Tensor& targets,
                    Reduction reduction = Reduction::kMean);

// -targets * log(p) - (1 - targets) * log(1 - p) with p = sigmoid(logits), finite for any logit.
Tensor BinaryCrossEntropy(const Tensor& logits, const Tensor& targets,
                          Reduction reduction = Reduction::kMean);

}  // namespace reel
