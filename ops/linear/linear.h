#pragma once

#include <optional>

#include "reel/autograd/module.h"
#include "reel/ops/lazy/lazy.h"

namespace reel {

// x [rows, in] · weightᵀ [out, in] + bias [out]. The bias may be undefined.
//
// The product runs in x's dtype. f32 parameters are rounded to it, and get f32 gradients.
Tensor ApplyLinear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

// a [rows, depth] · b [depth, cols], in the narrower of their dtypes. With a first
// dimension more on both, it multiplies each pair of matrices.
Tensor MatMul(const Tensor& a, const Tensor& b);

struct LinearOptions {
  int64_t in = 0;
  int64_t out = 0;
  bool bias = true;
  // If set, weights start normal with this deviation; otherwise uniform within 1 / sqrt(in).
  std::optional<double> weight_deviation;
  // The bias starts uniform within this bound, by default 1 / sqrt(in).
  std::optional<double> bias_bound;
};

class Linear : public Module {
 public:
  explicit Linear(const LinearOptions& options);

  Tensor operator()(const Tensor& x) const { return ApplyLinear(x, weight_, bias_); }
  Jagged operator()(const Jagged& x) const { return x.With((*this)(x.values())); }
  Lazy operator()(Lazy x) const { return ApplyLinear(std::move(x), weight_, bias_); }

  const Tensor& weight() const { return weight_; }
  const Tensor& bias() const { return bias_; }

 private:
  void Declare(Members& members) override;

  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel
