// A log in JSON Lines that grows by one event at a time, and is read back whole at the next start.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "reel/data/source.h"
#include "reel/recommend/live_run.h"

namespace reel::internal {

// A line has the user, the item and any time as its first members, and then the details.
class Journal {
 public:
  // Makes the file if need be, locks it, and calls `replay` for each of its events. They keep the
  // names that they have there, and a new journal takes those of `columns`. Without a name for the
  // time, it has none. If the file cannot be written, status() says so.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(
      const std::filesystem::path& path, const LogColumns& columns,
      const std::function<void(const PostedEvent&)>& replay);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  const absl::Status& status() const { return writable_; }
  bool has_times() const { return !columns_.time.empty(); }

  // Once it has returned OK, the event outlasts the process, and otherwise none of it is left. It
  // is for one thread at a time.
  absl::Status Append(const PostedEvent& event);
  // From then on, those so far outlast a power cut too. Any thread may call it.
  absl::Status Sync();

 private:
  Journal(std::filesystem::path path, LogColumns columns)
      : path_(std::move(path)), columns_(std::move(columns)) {}

  absl::Status Replay(const std::function<void(const PostedEvent&)>& replay);
  absl::StatusOr<PostedEvent> Parse(const std::string& line);
  absl::StatusOr<std::string> LineOf(const PostedEvent& event) const;

  std::filesystem::path path_;
  LogColumns columns_;
  int file_ = -1;
  absl::Status writable_;
  // Of its whole lines. If it is `torn`, part of another follows.
  int64_t bytes_ = 0;
  bool torn_ = false;
  std::atomic<bool> unsynced_ = false;
};

}  // namespace reel::internal
