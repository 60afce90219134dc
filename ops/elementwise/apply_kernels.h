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

// Two operands in one shape, and a result that is yet to be written.
struct Operands {
  Tensor a;
  Tensor b;
  Tensor y;
};

Shape CommonShape(std::string_view op, const Tensor& a, const Tensor& b);
Operands Align(std::string_view op, Tensor a, Tensor b);

// Runs the pass of `formula` that takes these operands.
template <typename F, typename... Tensors>
void ApplyFormula(const F& formula, const Tensors&... operands) {
  static_assert(sizeof...(Tensors) == F::kForwardOperands ||
                sizeof...(Tensors) == F::kMostOperands);
  std::array tensors = {operands...};
  // Short rows waste most of a vector, so those that lie end to end are taken as one.
  constexpr int64_t kShortRow = 16;
  const Shape shape = tensors[0].shape();
  if (shape.rank() == 2 && shape.cols() <= kShortRow &&
      ((operands.shape() == shape && operands.contiguous()) && ...)) {
    for (Tensor& tensor : tensors) tensor = tensor.Reshape({shape.size()});
  }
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
