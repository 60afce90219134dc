#include "reel/core/internal/aside.h"

#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/device_context.h"

namespace reel::internal {

Aside::Aside(Device device, const std::function<void()>& work) {
  if (Overlaps(device)) {
    join_ = Context::For(device).backend().Fork(work);
  } else {
    work();
  }
}

bool Aside::Overlaps(Device device) {
  return device.is_cuda() && Context::For(device).profiler_ == nullptr;
}

void Aside::Join() noexcept {
  if (join_) std::exchange(join_, nullptr)();
}

}  // namespace reel::internal
