#include "reel/ops/lazy/lazy.h"

#include <utility>

#include "reel/core/error.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/lazy/chain.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"

namespace reel {

using internal::Chain;
using Stage = Chain::Stage;

Chain& Chain::Extend(Lazy& lazy, Stage first, Stage last) {
  Require(lazy.chain_ != nullptr, "Lazy", "its value has already been taken");
  Chain& chain = *lazy.chain_;
  if (chain.reached >= first) chain = {.x = chain.Run()};
  chain.reached = last;
  return chain;
}

Tensor Chain::Run() const {
  if (std::optional<Tensor> fused = TryFusedLinear(*this)) return *std::move(fused);
  Tensor y = x;
  if (norm_epsilon) y = LayerNorm(y, *norm_epsilon);
  if (silu) y = Silu(y);
  if (factor.defined()) y = factor * y;
  if (swiglu) y = SwiGlu(y);
  if (dropout_rate) y = ApplyDropout(y, *dropout_rate);
  if (linear) y = ApplyLinear(y, linear->weight, linear->bias);
  if (silu_after) y = Silu(y);
  return residual.defined() ? residual + y : y;
}

Lazy::Lazy(Tensor x) : chain_(std::make_unique<Chain>(Chain{.x = std::move(x)})) {}
Lazy::Lazy(const Jagged& x) : Lazy(x.values()) { segments_ = x.segments(); }
Lazy::Lazy(Lazy&& other) noexcept = default;
Lazy& Lazy::operator=(Lazy&& other) noexcept = default;
Lazy::~Lazy() = default;

Lazy::operator Tensor() && {
  Tensor y = Chain::Extend(*this, Stage::kInput).x;
  chain_.reset();
  return y;
}

Lazy::operator Jagged() && {
  Segments segments = segments_;
  Tensor values = std::move(*this);
  Require(segments.defined(), "Lazy", "it began as a Tensor, and so has no sequences");
  return {std::move(values), std::move(segments)};
}

Lazy LayerNorm(Lazy x, double epsilon) {
  Chain::Extend(x, Stage::kNorm).norm_epsilon = epsilon;
  return x;
}

Lazy Silu(Lazy x) {
  const bool follows_linear = Chain::Reached(x) == Stage::kLinear;
  Chain& chain = Chain::Extend(x, follows_linear ? Stage::kEnd : Stage::kSilu);
  (follows_linear ? chain.silu_after : chain.silu) = true;
  return x;
}

Lazy SwiGlu(Lazy x) {
  Chain::Extend(x, Stage::kNorm, Stage::kFactor).swiglu = true;
  return x;
}

Lazy ApplyDropout(Lazy x, double rate) {
  Chain::Extend(x, Stage::kDropout).dropout_rate = rate;
  return x;
}

Lazy ApplyLinear(Lazy x, const Tensor& weight, const Tensor& bias) {
  Chain::Extend(x, Stage::kLinear).linear = {weight, bias};
  return x;
}

Lazy operator*(const Tensor& factor, Lazy x) {
  Require(factor.defined(), "Multiply", "the factor is undefined");
  Chain::Extend(x, Stage::kFactor).factor = factor;
  return x;
}

Lazy operator+(const Tensor& residual, Lazy x) {
  Require(residual.defined(), "Add", "the residual is undefined");
  Chain::Extend(x, Stage::kEnd).residual = residual;
  return x;
}

}  // namespace reel
