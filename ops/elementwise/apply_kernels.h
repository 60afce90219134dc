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

// Runs the pass of `formula` that takes these operands.
template <typename F, typename... Operands>
void ApplyFormula(const F& formula, const Operands&... operands) {
  static_assert(sizeof...(Operands) == F::kForwardOperands ||
                sizeof...(Operands) == F::kMostOperands);
  const std::array tensors = {operands...};
  Dispatch(tensors[0], [&](auto& context) { Map(context, formula, tensors); });
}

// Fills `y` from the inputs, and records the formula's backward pass.
template <typename F, typename... Inputs>
Tensor ApplyAndRecord(std::string_view op, const F& formula, const Tensor& y,
                      const Inputs&... inputs) {
  ApplyFormula(formula, inputs..., y);
  Record(op, y, {inputs...}, [formula, inputs...](const Tensor& dy, auto&... gradients) {
    ApplyFormula(formula, inputs..., dy, gradients.Overwrite()...);
  });
  return y;
}

}  // namespace reel::internal
