#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "reel/server/server.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/server/client.h"
#include "reel/tests/support.h"

namespace reel {

using ::testing::StartsWith;

inline const ModelConfig served_config = {
    .dim = 8, .blocks = 1, .max_len = 8, .time_anchor = TimeAnchor::kPrevious};

// A real server in this process, on a run of its own.
class Served {
 public:
  explicit Served(const StoredModel& stored = RandomModel(served_config),
                  Device device = Device::Cpu());

  // Stops any earlier server, and starts one on a free port.
  absl::Status Start(ServerOptions serving = {});
  void Stop();
  // The same, for a test that goes on only if it starts.
  Client Connect(const ServerOptions& serving = {});

  int port() const { return server_->port(); }
  void WriteModel(const StoredModel& stored) const;
  // What its file has now.
  Model model() const;

  ScratchDirectory directory;
  LiveOptions live = {.slots = 4};
  RecommendOptions options;

 private:
  Device device_;
  std::unique_ptr<LiveRun> run_;
  std::unique_ptr<Server> server_;
};

// Polls until `done`, for two minutes at most.
void Eventually(const std::function<bool()>& done);

}  // namespace reel
