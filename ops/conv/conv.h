#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"
#include "reel/ops/linear/linear.h"

namespace reel {

inline constexpr int64_t kMaxConvWidth = 8;

// A causal, depthwise convolution with a kernel of its own for every row:
//
//   out[i, d] = Σ_w x[i - (width - 1) + w, d] * kernels[i, d, w]
//
// x [rows, dim] counts as zero before the start of each sequence. `kernels` is [rows, dim, width],
// in x's dtype, with a width from 1 to kMaxConvWidth.
Jagged DynamicConvolve(const Jagged& x, const Tensor& kernels);

struct DynamicConvOptions {
  int64_t dim = 0;
  int64_t width = 4;
  // Whether SiLU follows the convolution.
  bool silu = false;
};

// A convolution whose kernels are Linear(SiLU(Linear(source))), through dim / 4 values. The second
// layer starts with zero weights and a random bias, that is, as a static convolution.
class DynamicConv : public Module {
 public:
  explicit DynamicConv(const DynamicConvOptions& options);

  Jagged operator()(const Jagged& x) const { return (*this)(x, x); }
  Jagged operator()(const Jagged& x, const Jagged& source) const;

 private:
  void Declare(Members& members) override;

  DynamicConvOptions options_;
  Linear reduce_;
  Linear expand_;
};

}  // namespace reel
