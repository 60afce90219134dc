// A run that stays open: its model follows its file, and its users' histories grow.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/recommend/options.h"
#include "reel/serve/user_streams.h"

namespace reel {

// Its name in a run's directory.
inline constexpr const char* kJournalFile = "journal.jsonl";

// A row of a log.
struct PostedEvent {
  std::string user;
  std::string item;
  // Unix seconds. The default is the present, or the user's last time if that is later. If the
  // model's log had no times, events keep the order in which they come.
  std::optional<int64_t> time;
  // Its other cells, be they features or not.
  Cells details;
};

struct LiveOptions {
  // The users' histories so far, which are read by the model's rules.
  std::vector<std::string> logs;
  // The default is kJournalFile beside the model file.
  std::filesystem::path journal;
  // These two are as in UserStreamOptions.
  std::optional<int64_t> slots;
  int64_t max_event_bytes = UserStreamOptions().max_event_bytes;
};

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

  Model model() const { return users().model(); }
  const UserStreams& users() const;
  LiveHealth health() const;

  // Writes the event to the journal, and then adds it to its user's history as the reader of logs
  // would. It is Unavailable if the journal cannot be written.
  absl::Status Record(PostedEvent event);
  // Has the events so far outlast a power cut, and not only the process.
  void SyncJournal();

  // Loads the model file if that has changed, and returns whether a new model is now being served.
  // It is for one thread at a time.
  bool FollowModelFile();

 private:
  struct State;

  explicit LiveRun(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace reel
