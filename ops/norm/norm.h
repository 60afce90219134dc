#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"

namespace reel {

// Gives each row of x [rows, dim] mean 0 and variance 1. It has no parameters. An f32 input gives a
// result in the context's precision.
Tensor LayerNorm(const Tensor& x, double epsilon = 1e-6);

// Scales each row to length 1, so that dot products become cosines. A row of zeros stays zero.
Tensor CosineNormalize(const Tensor& x);

inline Jagged LayerNorm(const Jagged& x, double epsilon = 1e-6) {
  return x.With(LayerNorm(x.values(), epsilon));
}
inline Jagged CosineNormalize(const Jagged& x) { return x.With(CosineNormalize(x.values())); }

struct AffineLayerNormOptions {
  int64_t dim = 0;
  double epsilon = 1e-5;
};

// LayerNorm followed by a learned scale and shift, which start as the identity.
class AffineLayerNorm : public Module {
 public:
  explicit AffineLayerNorm(const AffineLayerNormOptions& options);

  Tensor operator()(const Tensor& x) const;
  Jagged operator()(const Jagged& x) const { return x.With((*this)(x.values())); }

 private:
  void Declare(Members& members) override;

  double epsilon_;
  Tensor weight_;
  Tensor bias_;
};

}  // namespace reel
