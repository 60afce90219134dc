#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "reel/server/http/messages.h"

namespace reel::internal {

// Whether an IP address, or "localhost", reaches only this machine. Anything else is an error.
absl::StatusOr<bool> IsLoopback(const std::string& host);

// Accepts connections, and speaks HTTP/1.1 on them from a few threads, none of which waits for a
// client.
class Listener {
 public:
  struct Options {
    std::string host;
    int port = 0;
    int threads = 1;
    int64_t connections = 1;
    std::chrono::seconds idle_time{1};
  };

  // `handler` must outlive it.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(const Options& options,
                                                         HttpHandler& handler);
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // Returns once the requests that have begun have been answered, or have run out of time.
  void Stop();
  int port() const;

 private:
  class State;

  explicit Listener(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace reel::internal
