// Makes ops of formulas.
#pragma once

#include <array>
#include <string_view>

#include "reel/autograd/tape.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/elementwise/elementwise_kernels.h"
#include "reel/ops/internal/checks.h"

namespace reel::internal {

// Runs `formula` on its inputs and then its outputs.
template <typename F, typename... Operands>
void ApplyFormula(const F& formula, const Operands&... operands) {
  static_assert(sizeof...(Operands) == F::kInputs + F::kOutputs);
  const std::array tensors = {operands...};
  Dispatch(tensors[0], [&](auto& context) { Map(context, formula, tensors); });
}

// Fills and records `y`. The backward formula takes a, b and dy to both gradients.
template <typename Forward, typename Backward>
Tensor ApplyBinary(std::string_view op, const Tensor& a, const Tensor& b, const Tensor& y) {
  ApplyFormula(Forward(), a, b, y);
  Record(op, y, {a, b}, [a, b](const Tensor& dy, Gradient& da, Gradient& db) {
    ApplyFormula(Backward(), a, b, dy, da.Overwrite(), db.Overwrite());
  });
  return y;
}

}  // namespace reel::internal
