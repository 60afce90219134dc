#include "reel/tests/server/served.h"

#include <chrono>
#include <thread>

#include "reel/core/internal/status.h"

namespace reel {

Served::Served(const StoredModel& stored, Device device)
    : options{.run = directory.Path(""), .overrides = {"device=" + device.ToString()}},
      device_(device) {
  WriteModel(stored);
}

absl::Status Served::Start(ServerOptions serving) {
  Stop();
  serving.port = 0;
  REEL_ASSIGN_OR_RETURN(run_, LiveRun::Open(live, options));
  REEL_ASSIGN_OR_RETURN(server_, Server::Start(*run_, serving));
  return absl::OkStatus();
}

void Served::Stop() {
  server_.reset();
  run_.reset();
}

Client Served::Connect(const ServerOptions& serving) {
  const absl::Status started = Start(serving);
  Require(started.ok(), "Served", started.message());
  return Client(port());
}

void Served::WriteModel(const StoredModel& stored) const {
  EXPECT_EQ(Outcome(WriteModelFile(directory.Path(kModelFile), stored)), "OK");
}

Model Served::model() const {
  return Must(Model::Load(options.run, {.device = device_, .branches = options.branches}));
}

void Eventually(const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!done()) {
    Require(std::chrono::steady_clock::now() < deadline, "Eventually", "it never came about");
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

}  // namespace reel
