#pragma once

#include "reel/ops/conv/conv.h"

namespace reel {

struct StaticConvOptions {
  int64_t dim = 0;
  int64_t width = 4;
  // Whether it starts as the mean of its inputs. Otherwise it starts as a DynamicConv does.
  bool starts_as_mean = false;
};

// DynamicConvolve with one learned kernel for all rows. It takes the same caches.
class StaticConv : public Module {
 public:
  explicit StaticConv(const StaticConvOptions& options);

  Jagged operator()(const Jagged& x, const ConvCache& cache = {}) const {
    return DynamicConvolve(x, KernelsFor(x.values()), cache);
  }
  Jagged WithTargets(const Jagged& x, const TargetRows& targets) const {
    return ConvolveWithTargets(x, KernelsFor(x.values()), targets);
  }
  Tensor Step(const Tensor& x, const ConvCache& cache) const {
    return DynamicConvolveStep(x, KernelsFor(x), cache);
  }
  Tensor NewCache(int64_t slots, DType dtype) const {
    return Tensor::Zeros({slots, options_.dim, options_.width}, dtype);
  }

 private:
  Tensor KernelsFor(const Tensor& x) const;
  void Declare(Members& members) override { members.Add("kernel", kernel_); }

  StaticConvOptions options_;
  // [dim * width]: a vector, so that it has no weight decay.
  Tensor kernel_;
};

}  // namespace reel
