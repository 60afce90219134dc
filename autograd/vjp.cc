#include "reel/autograd/vjp.h"

#include <algorithm>
#include <utility>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/core/error.h"

namespace reel {

Pullback::Pullback(const std::function<std::vector<Tensor>()>& function, std::vector<Tensor> inputs)
    : tape_(std::make_unique<Tape>()), inputs_(std::move(inputs)) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    for (size_t earlier = 0; earlier < i; ++earlier) {
      Require(inputs_[earlier].storage() != inputs_[i].storage() ||
                  !MayOverlap(inputs_[earlier].layout(), inputs_[i].layout()),
              "Vjp", "inputs ", earlier, " and ", i,
              " share elements, so their gradients cannot be told apart; Detach one of them");
    }
    tape_->Watch(inputs_[i]);
  }
  results_ = function();
  for (const Tensor& result : results_) tape_->Admit(result);
  tape_->Seal();
}

Pullback::Pullback(Pullback&& other) noexcept = default;
Pullback& Pullback::operator=(Pullback&& other) noexcept = default;
Pullback::~Pullback() = default;

std::vector<Tensor> Pullback::operator()(const std::vector<Tensor>& seeds) {
  const std::unique_ptr<Tape> tape = Run(seeds);
  std::vector<Tensor> gradients = std::exchange(inputs_, {});
  for (Tensor& gradient : gradients) gradient = tape->GradientOf(gradient);
  return gradients;
}

std::vector<Tensor> Pullback::operator()(const Tensor& seed) {
  if (seed.defined() || results_.size() != 1) return (*this)(std::vector{seed});
  const Tensor& result = results_.front();
  Require(result.size() == 1, "Pullback", result, " needs a seed of its shape");
  return (*this)(Tensor::Full(result.shape(), 1, result.dtype(), result.device()));
}

std::unique_ptr<Tape> Pullback::Run(const std::vector<Tensor>& seeds) {
  Require(tape_ != nullptr, "Pullback", "it has already been called, or moved from");
  Require(seeds.size() == results_.size(), "Pullback", "got ", seeds.size(), " seeds for ",
          results_.size(), " results");
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (!seeds[i].defined()) continue;
    Require(results_[i].defined() && seeds[i].shape() == results_[i].shape() &&
                seeds[i].device() == results_[i].device() && IsFloat(seeds[i].dtype()),
            "Pullback", seeds[i], " cannot be the gradient of ", results_[i]);
    Context::For(seeds[i].device());  // which throws while nothing has been used up
  }
  std::unique_ptr<Tape> tape = std::move(tape_);
  tape->Propagate(std::exchange(results_, {}), seeds);
  return tape;
}

}  // namespace reel
