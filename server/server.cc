#include "reel/server/server.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include <absl/strings/ascii.h>

#include "reel/core/internal/signals.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/threads.h"
#include "reel/server/api.h"
#include "reel/server/http/listener.h"

namespace reel {
namespace {

// A thread that calls `task` after each `pause`, for as long as it lasts.
std::jthread Repeat(std::chrono::milliseconds pause, std::function<void()> task) {
  return std::jthread([pause, task = std::move(task)](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, pause, [&] { return stop.stop_requested(); })) task();
  });
}

}  // namespace

absl::Status CheckServerOptions(const ServerOptions& options) {
  REEL_ASSIGN_OR_RETURN(const bool is_loopback, internal::IsLoopback(options.host));
  if (!is_loopback && options.token.empty())
    return internal::BadInput("other machines can reach ", options.host,
                              ", so it needs a token; pass --token-file, or set REEL_TOKEN");
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph))
    return internal::BadInput(
        "the token must be one word of ASCII letters, digits and punctuation");
  if (options.port < 0 || options.port > 65535 ||
      std::min({options.queue, options.connections, options.idle_seconds}) < 1)
    return internal::BadInput("the port must be from 0 to 65535, and the limits positive");
  return absl::OkStatus();
}

struct Server::Parts {
  std::string host;
  // The workers post their replies to the listener's threads, so they end before it is destroyed.
  std::unique_ptr<internal::Listener> listener;
  std::optional<internal::Api> api;
  std::jthread follower;
  std::jthread syncer;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(LiveRun& run, const ServerOptions& options) {
  REEL_RETURN_IF_ERROR(CheckServerOptions(options));
  const internal::SignalsHeld held;
  auto parts = std::make_unique<Parts>();
  parts->host = options.host;
  const internal::Listener::Options listening = {
      .host = options.host,
      .port = options.port,
      .threads = std::clamp(internal::UsableCores() / 4, 1, 8),
      .connections = options.connections,
      .idle_time = std::chrono::seconds(options.idle_seconds)};
  REEL_ASSIGN_OR_RETURN(
      parts->listener,
      internal::Listener::Start(listening, parts->api.emplace(run, options.token, options.queue)));
  std::unique_ptr<Server> server(new Server(std::move(parts)));
  server->parts_->follower =
      Repeat(std::chrono::milliseconds(200), [&run, tell = options.on_new_model] {
        if (run.FollowModelFile() && tell) tell();
      });
  server->parts_->syncer = Repeat(std::chrono::seconds(1), [&run] { run.SyncJournal(); });
  return server;
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
Server::~Server() { parts_->listener->Stop(); }

int Server::port() const { return parts_->listener->port(); }

std::string Server::url() const {
  const std::string& host = parts_->host;
  const bool is_v6 = host.find(':') != std::string::npos;
  return internal::Text("http://", is_v6 ? "[" + host + "]" : host, ":", port());
}

}  // namespace reel
