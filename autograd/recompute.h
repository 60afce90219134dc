#pragma once

#include <concepts>
#include <functional>
#include <utility>
#include <vector>

#include "reel/core/jagged.h"

namespace reel {
namespace internal {

std::vector<Tensor> RecomputeAll(std::function<std::vector<Tensor>()> function);

}  // namespace internal

// `function(arguments...)`, of which the tape keeps no activations: the backward pass calls it a
// second time, with the same dropout masks, and differentiates that. It returns a Tensor, a Jagged
// or a vector of tensors.
//
//   x = Recompute([&block](const Jagged& rows) { return block(rows); }, x);
//
// Gradients go to all that it reads, parameters too. The function and its arguments are copied and
// kept, so whatever it refers to must stay as it is until the backward pass. It throws if the
// function changes a tensor that it did not make, or reads other tensors the second time.
template <typename Function, typename... Arguments>
auto Recompute(Function function, const Arguments&... arguments) {
  using Result = decltype(function(arguments...));
  auto call = [function = std::move(function), arguments...] { return function(arguments...); };
  if constexpr (std::same_as<Result, std::vector<Tensor>>) {
    return internal::RecomputeAll(std::move(call));
  } else if constexpr (std::same_as<Result, Jagged>) {
    const auto segments = std::make_shared<Segments>();
    const std::vector<Tensor> values = internal::RecomputeAll([call = std::move(call), segments] {
      const Jagged result = call();
      *segments = result.segments();
      return std::vector{result.values()};
    });
    return Jagged(values.front(), *segments);
  } else {
    return Tensor(internal::RecomputeAll([call = std::move(call)] {
                    return std::vector<Tensor>{call()};
                  }).front());
  }
}

}  // namespace reel
