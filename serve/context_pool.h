#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "reel/core/context.h"
#include "reel/serve/fork_guard.h"

namespace reel::internal {

// Contexts that calls borrow. Memory so belongs to no thread, and does not grow with their number.
class ContextPool {
 public:
  // The contexts share out `options.max_cached_bytes`. A GPU has one, since it has one stream.
  ContextPool(ContextOptions options, int count);

  // Returns `work()`, run under a context that no other thread has. Waits for one to be free.
  template <typename Work>
  auto Run(const Work& work) {
    const ForkGuard::Call call(forks_);
    Context& context = Borrow();
    const absl::Cleanup give_back = [&] { Return(context); };
    const ContextScope scope(context);
    return work();
  }

  // `visit` may ask about memory and release it, but not compute.
  void ForEach(const std::function<void(const Context&)>& visit);

  int size() const { return static_cast<int>(contexts_.size()); }
  Device device() const { return contexts_.front().device(); }

  // Run and ForEach go through it, and so must whatever else locks a part of the model.
  ForkGuard& forks() { return forks_; }

 private:
  Context& Borrow();
  void Return(Context& context);

  ForkGuard forks_;
  std::deque<Context> contexts_;
  std::mutex mutex_;
  std::condition_variable returned_;
  // The last to be returned is lent first, so that few are ever warm.
  std::vector<Context*> idle_;
};

}  // namespace reel::internal
