#include "reel/models/added_losses.h"

#include <utility>

namespace reel {
namespace {

thread_local AddedLosses* innermost_losses = nullptr;

}  // namespace

void AddLoss(const std::string& name, const std::function<Tensor()>& term) {
  if (innermost_losses == nullptr) return;
  Tensor value = term();
  innermost_losses->terms_.push_back({name, std::move(value)});
}

AddedLosses::AddedLosses() : outer_(std::exchange(innermost_losses, this)) {}

AddedLosses::~AddedLosses() { innermost_losses = outer_; }

}  // namespace reel
