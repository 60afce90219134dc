#pragma once

#include <span>
#include <variant>

#include "reel/core/internal/kernel.h"
#include "reel/ops/elementwise/curve_kernels.h"

namespace reel::internal {

// A formula maps one element of each input to one of each output, which it takes by reference.
template <size_t kIn, size_t kOut = 1>
struct Arity {
  static constexpr size_t kInputs = kIn;
  static constexpr size_t kOutputs = kOut;
};

struct AddFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T& sum) const {
    sum = a + static_cast<T>(factor) * b;
  }

  float factor;
};

struct MultiplyFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T& product) const {
    product = a * b;
  }
};

struct MultiplyBackwardFormula : Arity<3, 2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T dy, T& da, T& db) const {
    da = dy * b;
    db = dy * a;
  }
};

struct DivideFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T& quotient) const {
    quotient = a / b;
  }
};

struct DivideBackwardFormula : Arity<3, 2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T dy, T& da, T& db) const {
    da = dy == 0 ? 0 : dy / b;
    db = dy == 0 ? 0 : -da * a / b;
  }
};

struct MultiplyAddFormula : Arity<3> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T a, T b, T c, T& y) const {
    y = a * b + c;
  }
};

struct ScaleFormula : Arity<1> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T& y) const {
    y = x * static_cast<T>(factor) + static_cast<T>(shift);
  }

  double factor;
  double shift = 0;
};

struct SiluFormula : Arity<1> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T& y) const {
    y = SiluValue(x);
  }
};

struct SiluBackwardFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T dy, T& dx) const {
    dx = dy * SiluSlope(x);
  }
};

struct SwiGluFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T gate, T value, T& y) const {
    y = SiluValue(gate) * value;
  }
};

struct SwiGluBackwardFormula : Arity<3, 2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T gate, T value, T dy, T& dgate, T& dvalue) const {
    dgate = dy * value * SiluSlope(gate);
    dvalue = dy * SiluValue(gate);
  }
};

struct CurveFormula : Arity<1> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T& y) const {
    y = CurveValue(curve, x);
  }

  Curve curve;
};

// An element that nothing depends on gets zero, even where the slope is infinite.
struct CurveBackwardFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T dy, T& dx) const {
    dx = dy == 0 ? 0 : dy * CurveSlope(curve, x);
  }

  Curve curve;
};

struct SquaredErrorFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T target, T& loss) const {
    loss = (x - target) * (x - target);
  }
};

struct SquaredErrorBackwardFormula : Arity<3, 2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T x, T target, T dy, T& dx, T& dtarget) const {
    dx = 2 * dy * (x - target);
    dtarget = -dx;
  }
};

struct LogLossFormula : Arity<2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T logit, T target, T& loss) const {
    loss = SoftplusValue(-std::abs(logit)) + logit * ((logit > 0 ? 1 : 0) - target);
  }
};

struct LogLossBackwardFormula : Arity<3, 2> {
  template <typename T>
  REEL_HOST_DEVICE void operator()(T logit, T target, T dy, T& dlogit, T& dtarget) const {
    dlogit = dy * (Sigmoid(logit) - target);
    dtarget = -dy * logit;
  }
};

using Formula =
    std::variant<AddFormula, MultiplyFormula, MultiplyBackwardFormula, MultiplyAddFormula,
                 ScaleFormula, SiluFormula, SiluBackwardFormula, SwiGluFormula,
                 SwiGluBackwardFormula, DivideFormula, DivideBackwardFormula, CurveFormula,
                 CurveBackwardFormula, SquaredErrorFormula, SquaredErrorBackwardFormula,
                 LogLossFormula, LogLossBackwardFormula>;

// `operands` are the formula's inputs and then its outputs. An input may be a vector, which is
// repeated for every row.
void Map(CpuContext& context, const Formula& formula, std::span<const Tensor> operands);
void Map(CudaContext& context, const Formula& formula, std::span<const Tensor> operands);

}  // namespace reel::internal
