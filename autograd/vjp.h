#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {

class Tape;
namespace internal {
class Recomputation;
}  // namespace internal

// The backward pass of one call of a function, as a value. It holds what the function's ops saved,
// and may be moved, kept, and called on any thread. For tensors on a GPU, that thread needs a
// ContextScope.
class Pullback {
 public:
  // Calls `function` under a tape that watches `inputs`. Vjp, below, is the usual way here.
  Pullback(const std::function<std::vector<Tensor>()>& function, std::vector<Tensor> inputs);
  Pullback(Pullback&& other) noexcept;
  Pullback& operator=(Pullback&& other) noexcept;
  ~Pullback();

  // Given the gradient of each result, returns that of each input. An undefined seed stands for
  // zeros. It works once, and frees what was saved. It throws if any of that has been changed in
  // place meanwhile.
  std::vector<Tensor> operator()(const std::vector<Tensor>& seeds);
  // For a single result. A scalar needs no seed.
  std::vector<Tensor> operator()(const Tensor& seed = {});

 private:
  friend class internal::Recomputation;

  // Runs the tape, and gives it up.
  std::unique_ptr<Tape> Run(const std::vector<Tensor>& seeds);

  std::unique_ptr<Tape> tape_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> results_;
};

template <typename Result>
struct Differentiated {
  Result result;
  Pullback pullback;
};

// The vector-Jacobian product: `function(inputs)`, which is a Tensor or a vector of them, and the
// means to differentiate it later.
//
//   auto [y, pullback] = Vjp([](const std::vector<Tensor>& in) { return in[0] * in[1]; }, {a, b});
//   const std::vector<Tensor> gradients = pullback(dy);
//
// The function may also reach an input in other ways, as a module does its parameters. No two
// inputs may share an element.
template <std::invocable<const std::vector<Tensor>&> Function>
auto Vjp(const Function& function, const std::vector<Tensor>& inputs) {
  using Result =
      std::conditional_t<std::convertible_to<decltype(function(inputs)), std::vector<Tensor>>,
                         std::vector<Tensor>, Tensor>;
  Result result;
  Pullback pullback([&]() -> std::vector<Tensor> { return {result = function(inputs)}; }, inputs);
  return Differentiated<Result>{std::move(result), std::move(pullback)};
}

}  // namespace reel
