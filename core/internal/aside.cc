#include "reel/core/internal/aside.h"

#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/device_context.h"

namespace reel::internal {

Aside::Aside(Device device, const std::function<void()>& work) {
  const Context& context = Context::For(device);
  if (context.profiler_ != nullptr || getenv("A")) {
    work();
  } else {
    join_ = context.backend().Fork(work);
  }
}

void Aside::Join() noexcept {
  if (join_) std::exchange(join_, nullptr)();
}

}  // namespace reel::internal
