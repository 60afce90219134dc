#include "reel/core/internal/tape_hooks.h"

#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/device_context.h"
#include "reel/core/internal/scopes.h"
#include "reel/core/internal/whole.h"

namespace reel::internal {
namespace {

thread_local TapeHooks* innermost_hooks = nullptr;

}  // namespace

TapeHooks::TapeHooks() : outer_(std::exchange(innermost_hooks, this)) {}

TapeHooks::~TapeHooks() { Leave(); }

void TapeHooks::Leave() { Unlink(this, innermost_hooks, &TapeHooks::outer_); }

void TapeHooks::OfferRounded(const Tensor& tensor, const Tensor& rounded) {
  Require(CoversStorage(tensor) && rounded.contiguous() && rounded.shape() == tensor.shape() &&
              rounded.device() == tensor.device(),
          "OfferRounded", rounded, " cannot stand for ", tensor, ", which must be no view");
  rounded_[tensor.storage().get()] = rounded;
}

void TapeHooks::FinishDeferred() const {
  for (const auto& [kind, work] : deferred_) work->Finish();
}

void TapeHooks::EndPass() noexcept {
  for (const auto& [kind, work] : deferred_) work->Abandon();
  rounded_.clear();
  one_ = {};
}

bool IsKnownAsOne(const Tensor& gradient) {
  for (const TapeHooks* hooks = innermost_hooks; hooks != nullptr; hooks = hooks->outer_) {
    if (hooks->one_.defined() && hooks->one_.storage() == gradient.storage()) return true;
  }
  return false;
}

void Freeze(const Tensor& weight) {
  const Context& context = Context::Current();
  context.backend().frozen()[weight.storage()] = WholeOf(weight).To(context.precision());
}

Tensor Rounded(const Tensor& tensor, DType dtype) {
  if (!tensor.defined() || tensor.dtype() == dtype) return tensor;
  for (const TapeHooks* hooks = innermost_hooks; hooks != nullptr; hooks = hooks->outer_) {
    const auto found = hooks->rounded_.find(tensor.storage().get());
    if (found != hooks->rounded_.end() && found->second.dtype() == dtype) {
      Layout layout = tensor.layout();
      layout.offset += found->second.layout().offset;
      return found->second.View(layout);
    }
  }
  const auto& frozen = Context::For(tensor.device()).backend().frozen();
  const auto found = frozen.find(tensor.storage());
  return found != frozen.end() && found->second.dtype() == dtype
             ? found->second.View(tensor.layout())
             : tensor.Detach().To(dtype);
}

}  // namespace reel::internal
