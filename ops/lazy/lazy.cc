#include "reel/ops/lazy/lazy.h"

#include <utility>

#include "reel/core/error.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/internal/lazy_chain.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"

namespace reel {

using internal::Chain;
using Stage = Chain::Stage;

namespace {

Tensor OneByOne(const Chain& chain) {
  Tensor y = chain.x;
  if (chain.norm_epsilon) y = LayerNorm(y, *chain.norm_epsilon);
  if (chain.silu) y = Silu(y);
  if (chain.factor.defined()) y = chain.factor * y;
  if (chain.swiglu) y = SwiGlu(y);
  if (chain.dropout_rate) y = ApplyDropout(y, *chain.dropout_rate);
  if (chain.weight.defined()) y = ApplyLinear(y, chain.weight, chain.bias);
  if (chain.silu_after) y = Silu(y);
  return chain.residual.defined() ? chain.residual + y : y;
}

}  // namespace

Chain& Chain::Extend(Lazy& lazy, Stage first, Stage last) {
  Require(lazy.chain_ != nullptr, "Lazy", "its value has already been taken");
  std::unique_ptr<Chain>& chain = lazy.chain_;
  if (chain->reached >= first) {
    chain =
        std::make_unique<Chain>(chain->reached == Stage::kLinear ? Chain{.source = std::move(chain)}
                                                                 : Chain{.x = chain->Run()});
  }
  chain->reached = last;
  return *chain;
}

std::pair<Jagged, Tensor> Chain::WithHidden(Lazy lazy, const Tensor& weight,
                                            absl::FunctionRef<bool(const Tensor&)> accepts) {
  if (Reached(lazy) == Stage::kNorm && lazy.segments_.defined() && lazy.chain_->source == nullptr) {
    const Chain& normed = *lazy.chain_;
    const Chain chain = {
        .x = normed.x, .norm_epsilon = normed.norm_epsilon, .weight = weight, .silu_after = true};
    if (FusesNorm(chain) && FusesRest(chain) && accepts(chain.x)) {
      auto [rows, hidden] = FusedWithRows(chain);
      return {Jagged(std::move(rows), lazy.segments_), std::move(hidden)};
    }
  }
  return {Jagged(std::move(lazy)), Tensor()};
}

Tensor Chain::Run(Chain* next) {
  if (source != nullptr) x = std::exchange(source, nullptr)->Run(this);
  if (FusesOneRow(*this)) return FusedOneRow(*this);
  if (FusesTiles(*this)) return FusedTiles(*this);
  if (norm_epsilon && !FusesNorm(*this)) {
    x = LayerNorm(x, *norm_epsilon);
    norm_epsilon.reset();
  }
  if (!FusesRest(*this)) return OneByOne(*this);
  if (FusesResidual(*this)) return Fused(*this, next);
  const Tensor apart = std::exchange(residual, {});
  return apart + Fused(*this, nullptr);
}

Lazy::Lazy(Tensor x) : chain_(std::make_unique<Chain>(Chain{.x = std::move(x)})) {}
Lazy::Lazy(const Jagged& x) : Lazy(x.values()) { segments_ = x.segments(); }
Lazy::Lazy(Lazy&& other) noexcept = default;
Lazy& Lazy::operator=(Lazy&& other) noexcept = default;
Lazy::~Lazy() = default;

Lazy::operator Tensor() && {
  Require(chain_ != nullptr, "Lazy", "its value has already been taken");
  return std::exchange(chain_, nullptr)->Run();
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
  Require(weight.defined(), "Linear", "the weight is undefined");
  Chain& chain = Chain::Extend(x, Stage::kLinear);
  chain.weight = weight;
  chain.bias = bias;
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

Lazy operator*(const Jagged& factor, Lazy x) {
  if (x.segments_.defined()) factor.segments().RequireSame("Multiply", x.segments_);
  return factor.values() * std::move(x);
}

Lazy operator+(const Jagged& residual, Lazy x) {
  if (x.segments_.defined()) residual.segments().RequireSame("Add", x.segments_);
  return residual.values() + std::move(x);
}

}  // namespace reel
