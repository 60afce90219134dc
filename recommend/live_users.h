#pragma once

#include <cstdint>
#include <optional>

#include <absl/status/statusor.h>

#include "reel/recommend/live_inputs.h"
#include "reel/recommend/opened_run.h"

namespace reel::internal {

// The histories of a live run's users, as one set of rules reads its log and its posted events.
class LiveUsers {
 public:
  LiveUsers(const OpenedRun& run, const Log& past, const LiveOptions& live);

  const LogSource& source() const { return source_; }
  UserStreams& streams() { return streams_; }
  // Whether `run` would make the same of the log and of the events.
  bool ReadsAs(const OpenedRun& run) const;
  // Such that training can read a journal beside the log.
  const LogColumns& journal_columns() const { return journal_columns_; }

  // As the model's log would have it, or nothing if that leaves no trace of it. It views `event`.
  absl::StatusOr<std::optional<UserEvent>> Read(const PostedEvent& event) const;
  // For an event that was acknowledged earlier, and so can only be passed over.
  void Replay(const PostedEvent& event);
  void WarnOfUnread(const RecommendOptions& options) const;

 private:
  LogSource source_;
  FeatureKinds user_features_;
  LogColumns journal_columns_;
  UserStreams streams_;
  int64_t unread_ = 0;
  absl::Status first_fault_;
};

}  // namespace reel::internal
