#pragma once

#include <memory>

#include "reel/core/jagged.h"

namespace reel {
namespace internal {
struct Chain;
}  // namespace internal

// Rows whose ops wait until the result is needed, so that neighbours can share a kernel. Wrap the
// input of a formula, and the rest reads as before:
//
//   Jagged y = x + project(dropout(Silu(Lazy(h))));
//
// The result is that of the separate ops, to rounding. On a GPU, these become one op on bf16 rows,
// in this order and each of them optional:
//
//   LayerNorm, Silu, times a factor, Dropout, a Linear, and Silu or plus a residual
//
// SwiGlu stands for the second and third. An op that does not fit that order starts another such
// op, and what cannot be fused runs on its own; docs/modules.md has the limits.
//
// Converting to a Tensor or a Jagged runs what is left, under the tape and the NoiseScope of that
// moment, and reports any misuse.
class [[nodiscard]] Lazy {
 public:
  explicit Lazy(Tensor x);
  explicit Lazy(const Jagged& x);
  Lazy(Lazy&& other) noexcept;
  Lazy& operator=(Lazy&& other) noexcept;
  ~Lazy();

  // NOLINTBEGIN(google-explicit-constructor): a formula ends wherever its value is wanted.
  operator Tensor() &&;
  // Only if it began as a Jagged.
  operator Jagged() &&;
  // NOLINTEND(google-explicit-constructor)

 private:
  friend internal::Chain;
  friend Lazy operator*(const Jagged& factor, Lazy x);
  friend Lazy operator+(const Jagged& residual, Lazy x);

  std::unique_ptr<internal::Chain> chain_;
  Segments segments_;
};

Lazy LayerNorm(Lazy x, double epsilon = 1e-6);
Lazy Silu(Lazy x);
Lazy SwiGlu(Lazy x);
Lazy ApplyDropout(Lazy x, double rate);
Lazy ApplyLinear(Lazy x, const Tensor& weight, const Tensor& bias = {});

Lazy operator*(const Tensor& factor, Lazy x);
Lazy operator+(const Tensor& residual, Lazy x);
Lazy operator*(const Jagged& factor, Lazy x);
Lazy operator+(const Jagged& residual, Lazy x);

}  // namespace reel
