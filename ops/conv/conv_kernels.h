#pragma once

#include <utility>

#include "reel/core/internal/segments_view.h"
#include "reel/ops/conv/conv.h"

namespace reel::internal {

void Convolve(CpuContext& context, const Jagged& x, const Tensor& kernels, const Tensor& out);
void Convolve(CudaContext& context, const Jagged& x, const Tensor& kernels, const Tensor& out);

// dkernels[i, d, w] = dy[i, d] * x[i - (width - 1) + w, d], and dx[j] gathers from the rows that
// read x[j], so that nothing is scattered.
struct ConvGradients {
  Tensor dy;
  Tensor dx;
  Tensor dkernels;
};

void ConvolveBackward(CpuContext& context, const Jagged& x, const Tensor& kernels,
                      const ConvGradients& gradients);
void ConvolveBackward(CudaContext& context, const Jagged& x, const Tensor& kernels,
                      const ConvGradients& gradients);

// Calls `body.operator()<width>()`. A constant width lets a kernel's taps stay in registers.
template <typename Body>
void WithWidth(const Tensor& kernels, const Body& body) {
  const int64_t width = kernels.shape()[2];
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    ((width == kIndex + 1 ? body.template operator()<kIndex + 1>() : void()), ...);
  }(std::make_integer_sequence<int, kMaxConvWidth>());
}

}  // namespace reel::internal
