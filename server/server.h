// Answers HTTP requests from a run; docs/serving.md describes them.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "reel/recommend/live_run.h"

namespace reel {

struct ServerOptions {
  // An IP address, or "localhost". Any but the loopback needs a token.
  std::string host = "127.0.0.1";
  // 0 takes any that is free.
  int port = 8080;
  // What requests must give as their bearer token, unless it is empty.
  std::string token;
  // How many requests may wait for their turn.
  int64_t queue = 1024;
  // How many may be open, if the process can have so many files.
  int64_t connections = 4096;
  int64_t idle_seconds = 60;
  // Called, from a thread of the server's, whenever it has switched to a new model.
  std::function<void()> on_new_model;
};

// An error for options that no server would start with.
absl::Status CheckServerOptions(const ServerOptions& options);

class Server {
 public:
  // Listens, and answers from threads of its own, which take no signals. `run` must outlive it.
  static absl::StatusOr<std::unique_ptr<Server>> Start(LiveRun& run, const ServerOptions& options);
  // Takes no more connections, and waits until the requests that are under way have been answered.
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  int port() const;
  // As in "http://127.0.0.1:8080".
  std::string url() const;

 private:
  struct Parts;

  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace reel
