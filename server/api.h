#pragma once

#include <optional>
#include <string>

#include "reel/server/http/messages.h"
#include "reel/server/metrics.h"
#include "reel/server/work_queue.h"

namespace reel::internal {

// Decides who may ask what. It answers questions about the server itself at once, so that they get
// through under overload, and queues the rest.
class Api final : public HttpHandler {
 public:
  // `run` must outlive it. The other two are as in ServerOptions.
  Api(LiveRun& run, std::string token, int64_t most_waiting);

  std::optional<HttpReply> Screen(const HttpRequest& head) override;
  void Handle(HttpRequest request, Respond respond) override;
  void Note(const HttpRequest& head, int status) override;
  void CountConnections(int change) override { metrics_.CountConnections(change); }

 private:
  bool IsAuthorized(const HttpRequest& head) const;

  LiveRun& run_;
  std::string token_;
  ServerMetrics metrics_;
  WorkQueue queue_;
};

}  // namespace reel::internal
