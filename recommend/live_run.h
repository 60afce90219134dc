// A run that stays open: its model follows its file, and its users' histories grow.
#pragma once

#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "reel/recommend/live_inputs.h"
#include "reel/recommend/options.h"
#include "reel/serve/user_streams.h"

namespace reel {

struct LiveHealth {
  // How many models have been served, and when the present one was loaded, in Unix seconds.
  int64_t models = 0;
  int64_t loaded_at = 0;
  int64_t failed_loads = 0;
  // Why the model file as it is now is not being served, and why the last event was not kept.
  absl::Status model_file;
  absl::Status journal;
};

// Any number of threads may share it.
class LiveRun {
 public:
  // Of `options` it takes the run, the overrides, the branches, and the callbacks for warnings, for
  // the log and for the start. The key `threads` is how many calls compute at once.
  static absl::StatusOr<std::unique_ptr<LiveRun>> Open(const LiveOptions& live,
                                                       const RecommendOptions& options);
  ~LiveRun();
  LiveRun(const LiveRun&) = delete;
  LiveRun& operator=(const LiveRun&) = delete;

  Model model() const { return users()->model(); }
  std::shared_ptr<const UserStreams> users() const;
  LiveHealth health() const;

  // Writes the event to the journal, and then adds it to its user's history as the reader of logs
  // would. It is Unavailable if the journal cannot be written.
  absl::Status Record(PostedEvent event);
  // Has the events so far outlast a power cut, and not only the process.
  void SyncJournal();

  // Loads the model file if that has changed and its run has finished, and returns whether a new
  // model is now being served. If that reads other features or has other filters, the log and the
  // journal are read again for it. It is for one thread at a time.
  bool FollowModelFile();

 private:
  struct State;

  LiveRun();

  std::unique_ptr<State> state_;
};

}  // namespace reel
