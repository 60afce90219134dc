// A log in JSON Lines that grows by one event at a time, and is read back whole at the next start.
// A line has the user, the item and any time as its first members, and then the details.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "reel/data/source.h"
#include "reel/recommend/live_inputs.h"

namespace reel::internal {

using EventVisitor = std::function<void(const PostedEvent&)>;

class Journal {
 public:
  // Makes the file if need be, locks it, and calls `replay` for each of its events. They keep the
  // names that they have there, and a new journal takes those of `columns`. Without a name for the
  // time, it has none. It is no error if the file can only be read.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(const std::filesystem::path& path,
                                                       const LogColumns& columns,
                                                       const EventVisitor& replay);
  ~Journal();
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;

  // These four are for one thread at a time.

  // It must come before each Append. If the file has been moved or deleted, it starts another in
  // its place, since the next start would miss what is written anywhere else.
  absl::Status Prepare();
  bool has_times() const { return !columns_.time.empty(); }
  // Once it has returned OK, the event outlasts the process, and otherwise none of it is left.
  absl::Status Append(const PostedEvent& event);
  int64_t bytes() const { return bytes_; }

  // Any thread may call these two.

  // From then on, the events so far outlast a power cut too.
  absl::Status Sync();
  // Replays those that there were when it had so many bytes.
  absl::Status Replay(int64_t bytes, const EventVisitor& replay) const;

 private:
  Journal(std::filesystem::path path, LogColumns columns)
      : path_(std::move(path)), columns_(std::move(columns)) {}

  // It is PermissionDenied, and has replayed nothing, if the file can only be read.
  absl::Status Attach(const EventVisitor& replay);
  absl::StatusOr<std::string> LineOf(const PostedEvent& event) const;

  const std::filesystem::path path_;
  LogColumns columns_;
  // It keeps its number when it is replaced.
  std::atomic<int> file_ = -1;
  // Whether that is open and ends with a whole line, and which file it is.
  bool attached_ = false;
  std::pair<uint64_t, uint64_t> identity_;
  int64_t bytes_ = 0;
  std::atomic<bool> unsynced_ = false;
};

}  // namespace reel::internal
