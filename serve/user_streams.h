#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/serve/model.h"

namespace reel {

struct UserStreamOptions {
  // How many users have caches at once. The default fills 256 MiB on the CPU, and 2 GiB on a GPU.
  std::optional<int64_t> slots;
  // These two are as in StreamOptions.
  std::optional<int64_t> slide;
  bool graph = true;
  // For the events that are appended. Past it, those of the least recently used users are
  // forgotten.
  int64_t max_event_bytes = int64_t{1} << 30;
  // The users' earlier events and their features. It needs no WithItems, and is never forgotten.
  Log past;
  // Whether the model is shown only the first of a user's consecutive events with one item.
  bool collapse_repeats = false;
};

struct UserEvent {
  std::string_view user;
  std::string_view item;
  // Unix seconds. A late event takes its place among the user's others, and one without a time
  // comes at once with their last.
  std::optional<int64_t> time;
  // Its cells in the columns of the log that the model reads.
  Cells details;
  // Whether the item only counts as seen, as that of a row which a filter drops.
  bool only_seen = false;
};

struct UserRequest {
  std::string user;
  // As in Request.
  std::optional<int64_t> time;
};
using UserQuestion = QuestionOf<UserRequest>;

struct UserStreamCounts {
  // Those who have appended events, and the memory that these take.
  int64_t users = 0;
  int64_t event_bytes = 0;
  // How often a user's appended events have been forgotten to make room.
  int64_t forgotten_users = 0;
  // Of the present model.
  int64_t slots = 0;
  int64_t cached_users = 0;
};

// Streams by user id, for any number of users. It keeps their events by raw ids on the host, and
// lends its slots of caches to those who were asked about last. Anyone else's next answer costs a
// pass over their history, and is the same as that of a stream which was never closed, to rounding.
//
// Threads may share it. A forked child cannot use it.
class UserStreams {
 public:
  static constexpr size_t kLongestId = 1024;
  // Past this, the oldest quarter of a user's appended events is forgotten. An event takes 16
  // bytes, its item's id in whole words of 8, and a word for each term of its details.
  static constexpr int64_t kMostBytesOfOne = int64_t{1} << 20;

  // Reserves the slots' memory, or throws OutOfMemory.
  explicit UserStreams(const Model& model, UserStreamOptions options = {});
  ~UserStreams();
  UserStreams(const UserStreams&) = delete;
  UserStreams& operator=(const UserStreams&) = delete;

  // It computes nothing: the user's next answer does. An event whose item and time the user has in
  // the past is taken to be that one.
  absl::Status Append(const UserEvent& event);
  // What that would find wrong.
  absl::Status Check(const UserEvent& event) const;
  // Of the user's last event, if that has one.
  std::optional<int64_t> LastTime(std::string_view user) const;

  // These are as in Model. A user who has never been heard of has an empty history.
  Recommendation Recommend(std::string user, int64_t k) const;
  std::vector<absl::StatusOr<Recommendation>> AnswerEach(
      std::span<const UserQuestion> questions) const;
  absl::StatusOr<Scores> Score(const UserRequest& request,
                               const std::vector<std::string>& candidates) const;
  absl::StatusOr<Vector> UserVector(const UserRequest& request) const;

  // All later calls use `model`, for which every user keeps their events. Calls that are under way
  // finish with the earlier one, whose slots are then freed. If it throws, nothing has changed.
  void MoveTo(const Model& model);
  Model model() const;

  UserStreamCounts counts() const;

 private:
  class State;

  std::unique_ptr<State> state_;
};

}  // namespace reel
