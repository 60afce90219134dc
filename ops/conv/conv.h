#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"
#include "reel/core/target_rows.h"
#include "reel/ops/linear/linear.h"

namespace reel {

inline constexpr int64_t kMaxConvWidth = 8;

// The latest inputs of each sequence, which carry a convolution from one call to the next. A call
// reads them as what came before, and updates them in place. No gradient passes
// through them, so a second call on one tape throws unless it is given `values.Detach()`.
struct ConvCache {
  // [slots, dim, width] in x's dtype, oldest first, and zeros before a sequence has begun. It may
  // be a strided view.
  Tensor values;
  // Each sequence's slot, or -1 for none. If undefined, sequence b has slot b. Only a provisional
  // call may name a slot twice.
  Indices slots;
  // Read the cache, but leave it untouched.
  bool provisional = false;
  // Take what came before as zeros, whatever the cache holds.
  bool restart = false;
};

// A causal, depthwise convolution with a kernel of its own for every row:
//
//   out[i, d] = Σ_w x[i - (width - 1) + w, d] * kernels[i, d, w]
//
// `kernels` is [rows, dim, width], in the dtype of x [rows, dim], with a width from 1 to
// kMaxConvWidth. Without a cache, x counts as zero before the start of each sequence.
Jagged DynamicConvolve(const Jagged& x, const Tensor& kernels, const ConvCache& cache = {});

// The same for one row of each sequence: x is [batch, dim]. Any split of a sequence into chunks and
// steps gives the bits of one pass. A step has no backward pass, and throws if a tape needs one.
Tensor DynamicConvolveStep(const Tensor& x, const Tensor& kernels, const ConvCache& cache);

// DynamicConvolve, in which the earlier taps of any row fall on the history before it, and pass
// over the targets. On the CPU it takes f32 and f64.
Jagged ConvolveWithTargets(const Jagged& x, const Tensor& kernels, const TargetRows& targets);

struct DynamicConvOptions {
  int64_t dim = 0;
  int64_t width = 4;
  // Whether SiLU follows the convolution.
  bool silu = false;
};

// A convolution whose kernels are Linear(SiLU(Linear(source))), through dim / 4 values. The second
// layer starts with zero weights and a random bias, that is, as a static convolution. `source` has
// x's shape and dtype, and is x unless given.
class DynamicConv : public Module {
 public:
  explicit DynamicConv(const DynamicConvOptions& options);

  Jagged operator()(const Jagged& x, const ConvCache& cache = {}) const {
    return (*this)(x, x, cache);
  }
  Jagged operator()(const Jagged& x, const Jagged& source, const ConvCache& cache = {}) const;
  // After a LayerNorm, the generator shares its kernels with that.
  Jagged operator()(Lazy x) const;

  Jagged WithTargets(const Jagged& x, const TargetRows& targets) const;

  Tensor Step(const Tensor& x, const ConvCache& cache) const { return Step(x, x, cache); }
  Tensor Step(const Tensor& x, const Tensor& source, const ConvCache& cache) const;

  // The values of a cache whose sequences have yet to begin, on the current device.
  Tensor NewCache(int64_t slots, DType dtype) const {
    return Tensor::Zeros({slots, options_.dim, options_.width}, dtype);
  }

 private:
  void RequireInputs(const Tensor& x, const Tensor& source) const;
  Tensor Hidden(const Tensor& source) const;
  Tensor KernelsFor(const Tensor& source) const;
  Tensor Activate(const Tensor& out) const;
  void Declare(Members& members) override;

  DynamicConvOptions options_;
  Linear reduce_;
  Linear expand_;
};

}  // namespace reel
