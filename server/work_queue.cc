#include "reel/server/work_queue.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "reel/core/internal/math.h"
#include "reel/core/internal/threads.h"
#include "reel/server/http/limits.h"

namespace reel::internal {

WorkQueue::WorkQueue(Options options, std::function<void(std::span<Call>)> work)
    : options_(options), work_(std::move(work)) {
  absl::Cleanup close_after_error = [this] { Close(); };
  for (int thread = 0; thread < options.threads; ++thread) {
    threads_.emplace_back([this] {
      WakeWithoutPreempting();
      for (std::vector<Call> batch; !(batch = TakeBatch()).empty(); batch.clear()) work_(batch);
    });
  }
  std::move(close_after_error).Cancel();
}

WorkQueue::~WorkQueue() { Close(); }

void WorkQueue::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void WorkQueue::Push(Call call) {
  const Clock::time_point now = Clock::now();
  std::unique_lock lock(mutex_);
  const int64_t bytes = bytes_ + std::ssize(call.request.body);
  if (std::ssize(waiting_) >= options_.most_waiting || bytes > kMostHeldBytes ||
      (!waiting_.empty() && now - waiting_.front().since > kLongestWait)) {
    lock.unlock();
    call.Answer(BusyReply("the server is overloaded"));
    return;
  }
  waiting_.push_back({std::move(call), now});
  bytes_ = bytes;
  lock.unlock();
  changed_.notify_one();
}

int64_t WorkQueue::size() const {
  const std::scoped_lock lock(mutex_);
  return std::ssize(waiting_);
}

std::vector<Call> WorkQueue::TakeBatch() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
  const int64_t most =
      std::min(CeilDiv(std::ssize(waiting_), options_.shares), options_.most_in_batch);
  std::vector<Call> batch;
  // What a body becomes takes many times its bytes.
  for (int64_t bytes = 0; std::ssize(batch) < most && bytes < kMostBodyBytes;
       waiting_.pop_front()) {
    const HttpRequest& request = batch.emplace_back(std::move(waiting_.front().call)).request;
    bytes += std::ssize(request.body);
    bytes_ -= std::ssize(request.body);
  }
  return batch;
}

}  // namespace reel::internal
