#include "reel/serve/context_pool.h"

#include <algorithm>

namespace reel::internal {

ContextPool::ContextPool(ContextOptions options, int count) : forks_(options.device) {
  if (options.device.is_cuda()) count = 1;
  options.max_cached_bytes /= count;
  for (int i = 0; i < count; ++i) idle_.push_back(&contexts_.emplace_back(options));
}

void ContextPool::ForEach(const std::function<void(const Context&)>& visit) {
  const ForkGuard::Call call(forks_);
  // A CPU's allocator may be reached while it is in use; a GPU's is exchanged during a capture.
  if (device().is_cuda()) {
    Run([&] { visit(contexts_.front()); });
  } else {
    std::ranges::for_each(contexts_, visit);
  }
}

Context& ContextPool::Borrow() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [&] { return !idle_.empty(); });
  Context& context = *idle_.back();
  idle_.pop_back();
  return context;
}

void ContextPool::Return(Context& context) {
  const std::scoped_lock lock(mutex_);
  idle_.push_back(&context);
  returned_.notify_one();
}

}  // namespace reel::internal
