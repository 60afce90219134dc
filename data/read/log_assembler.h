// The part of reading a log that does not depend on where it comes from. A source, such as the
// parser of text, hands it rows as typed columns.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "reel/data/read/store/event_store.h"
#include "reel/data/reading.h"
#include "reel/data/skip_reasons.h"

namespace reel::internal {

// What a source saw in some rows beside their events.
class RowCounts {
 public:
  // Counts a row's type of event, if it has one, and returns why `filter` drops the row, if it
  // does: kReturn or kEventType. The filter must be the same in every call.
  std::optional<SkipReason> ReasonToSkip(std::optional<std::string_view> type,
                                         bool negative_quantity, const LogFilter& filter);
  // The rows of each, in order of first appearance.
  const std::vector<std::pair<std::string, int64_t>>& types() const { return types_; }

  SkipCounts skipped = {};

 private:
  struct KnownType {
    // In types_.
    size_t place = 0;
    // Whether the filter names it.
    bool is_listed = false;
    bool is_return = false;
  };

  KnownType CountType(std::string_view type, const LogFilter& filter);

  std::vector<std::pair<std::string, int64_t>> types_;
  absl::flat_hash_map<std::string, KnownType> known_types_;
};

class LogAssembler {
 public:
  // It notes in `reading` what it leaves out. Both references must outlive it.
  LogAssembler(const LogSource& source, LogReading& reading, int threads)
      : source_(source), reading_(reading), threads_(threads) {}

  // Where the source puts its rows, from any threads.
  EventStore& store() { return store_; }
  // The rest is for one thread at a time.
  void Count(const RowCounts& counts);
  bool HasSkipped(SkipReason reason) const {
    return reading_.skipped.contains(kSkipNames[reason].key);
  }
  void Warn(const std::string& warning);
  // Says what the details of the rows are of.
  void SetFeatures(EventFeatures features) { features_ = std::move(features); }
  // The rows since the last call came from one file, which may run backwards or overlap another.
  void EndFile() { file_ends_.push_back(store_.rows().size()); }

  // Groups the rows by user, sorts and filters them. It is an error if no event is left.
  absl::StatusOr<Log> Finish();

 private:
  Histories Grouped();
  Log Filtered(Histories histories);
  void Skip(SkipReason reason, int64_t rows);

  const LogSource& source_;
  LogReading& reading_;
  int threads_;
  EventStore store_;
  std::vector<int64_t> file_ends_;
  EventFeatures features_;
};

}  // namespace reel::internal
