#pragma once

#include <span>
#include <utility>
#include <variant>

#include "reel/core/internal/kernel.h"
#include "reel/ops/elementwise/curve_kernels.h"

namespace reel::internal {

enum Passes : bool { kForwardOnly, kBothPasses };

// A formula maps one element of each input to one of the result, which it takes by reference. For
// the backward pass, a second overload maps the inputs and dy to the gradient of each input.
template <size_t kCount, Passes kWhich = kBothPasses>
struct Arity {
  static constexpr size_t kInputs = kCount;
  static constexpr size_t kForwardOperands = kInputs + 1;
  static constexpr size_t kMostOperands = kForwardOperands + (kWhich == kBothPasses ? kInputs : 0);
};

struct AddFormula : Arity<2, kForwardOnly> {
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto& sum) const { sum = a + factor * b; }

  float factor;
};

struct MultiplyAddFormula : Arity<3, kForwardOnly> {
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto c, auto& y) const { y = a * b + c; }
};

struct ScaleFormula : Arity<1, kForwardOnly> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T& y) const {
    y = x * static_cast<T>(factor) + static_cast<T>(shift);
  }

  double factor;
  double shift = 0;
};

struct MultiplyFormula : Arity<2> {
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto& product) const { product = a * b; }
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto dy, auto& da, auto& db) const {
    da = dy * b;
    db = dy * a;
  }
};

struct DivideFormula : Arity<2> {
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto& quotient) const { quotient = a / b; }
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto dy, auto& da, auto& db) const {
    da = dy == 0 ? 0 : dy / b;
    db = dy == 0 ? 0 : -da * a / b;
  }
};

struct SiluFormula : Arity<1> {
  REEL_HOST_DEVICE void operator()(auto x, auto& y) const { y = SiluValue(x); }
  REEL_HOST_DEVICE void operator()(auto x, auto dy, auto& dx) const { dx = dy * SiluSlope(x); }
};

struct SwiGluFormula : Arity<2> {
  REEL_HOST_DEVICE void operator()(auto gate, auto value, auto& y) const {
    y = SiluValue(gate) * value;
  }
  REEL_HOST_DEVICE void operator()(auto gate, auto value, auto dy, auto& dgate,
                                   auto& dvalue) const {
    dgate = dy * value * SiluSlope(gate);
    dvalue = dy * SiluValue(gate);
  }
};

struct CurveFormula : Arity<1> {
  REEL_HOST_DEVICE void operator()(auto x, auto& y) const { y = CurveValue(curve, x); }
  // An element that nothing depends on gets zero, even where the slope is infinite.
  REEL_HOST_DEVICE void operator()(auto x, auto dy, auto& dx) const {
    dx = dy == 0 ? 0 : dy * CurveSlope(curve, x);
  }

  Curve curve;
};

struct SquaredErrorFormula : Arity<2> {
  REEL_HOST_DEVICE void operator()(auto x, auto target, auto& loss) const {
    loss = (x - target) * (x - target);
  }
  REEL_HOST_DEVICE void operator()(auto x, auto target, auto dy, auto& dx, auto& dtarget) const {
    dx = 2 * dy * (x - target);
    dtarget = -dx;
  }
};

struct LogLossFormula : Arity<2> {
  REEL_HOST_DEVICE void operator()(auto logit, auto target, auto& loss) const {
    loss = SoftplusValue(-std::abs(logit)) + logit * ((logit > 0 ? 1 : 0) - target);
  }
  REEL_HOST_DEVICE void operator()(auto logit, auto target, auto dy, auto& dlogit,
                                   auto& dtarget) const {
    dlogit = dy * (Sigmoid(logit) - target);
    dtarget = -dy * logit;
  }
};

struct GreaterFormula : Arity<2, kForwardOnly> {
  REEL_HOST_DEVICE void operator()(auto a, auto b, auto& mask) const {
    mask = a > b || (or_equal && a == b) ? 1 : 0;
  }

  bool or_equal;
};

struct WhereFormula : Arity<3, kForwardOnly> {
  REEL_HOST_DEVICE void operator()(auto mask, auto a, auto b, auto& y) const {
    y = mask != 0 ? a : b;
  }
};

using Formula = std::variant<AddFormula, MultiplyAddFormula, ScaleFormula, MultiplyFormula,
                             DivideFormula, SiluFormula, SwiGluFormula, CurveFormula,
                             SquaredErrorFormula, LogLossFormula, GreaterFormula, WhereFormula>;

// Calls `body(chosen formula, indices of the operands)` for the pass that has `count` of them.
template <typename Body>
void WithPass(const Formula& formula, size_t count, const Body& body) {
  std::visit(
      [&]<typename F>(const F& chosen) {
        count == F::kForwardOperands ? body(chosen, std::make_index_sequence<F::kForwardOperands>())
                                     : body(chosen, std::make_index_sequence<F::kMostOperands>());
      },
      formula);
}

// `operands` are those of one of the formula's passes. An input may be a vector, which is repeated
// for every row.
void Map(CpuContext& context, const Formula& formula, std::span<const Tensor> operands);
void Map(CudaContext& context, const Formula& formula, std::span<const Tensor> operands);

}  // namespace reel::internal
