#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "reel/server/http/messages.h"

namespace reel::internal {

// A request that waits for its reply.
struct Call {
  bool answered() const { return !respond; }
  void Answer(HttpReply reply) { std::exchange(respond, nullptr)(std::move(reply)); }

  HttpRequest request;
  Respond respond;
};

// Requests in order of arrival, and the threads that answer them. A thread that is free takes what
// is there, and waits for no more. So batches are of one at a light load, and grow with it.
class WorkQueue {
 public:
  struct Options {
    int threads = 1;
    // The threads that compute at once, among which the waiting requests are shared out.
    int shares = 1;
    int64_t most_waiting = 1;
    int64_t most_in_batch = 1;
  };

  // `work` must answer every call, and not throw.
  WorkQueue(Options options, std::function<void(std::span<Call>)> work);
  // Waits until what is left has been answered.
  ~WorkQueue();
  WorkQueue(const WorkQueue&) = delete;
  WorkQueue& operator=(const WorkQueue&) = delete;

  // Answers 503 at once if too much is waiting, or has waited too long.
  void Push(Call call);
  int64_t size() const;

 private:
  struct Waiting {
    Call call;
    Clock::time_point since;
  };

  void Close();
  // It is empty once the queue has closed, and nothing is left.
  std::vector<Call> TakeBatch();

  Options options_;
  std::function<void(std::span<Call>)> work_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> waiting_;
  int64_t bytes_ = 0;
  bool closed_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace reel::internal
