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
#include "reel/serve/stream_options.h"

namespace reel {

// A handle to an open stream of a StreamPool. Using it after Close, or with another pool, throws.
class Stream {
 public:
  Stream() = default;

  bool operator==(const Stream&) const = default;

 private:
  friend class StreamPool;

  const void* pool_ = nullptr;
  int64_t slot_ = 0;
  uint64_t ticket_ = 0;
};

struct StreamEvent {
  Stream stream;
  // A raw id. One that the model does not know is skipped and counted, but kept for Save.
  std::string_view item;
  // Unix seconds, no earlier than the stream's last event. Without them it happens at once with the
  // event before, or else with the one after.
  std::optional<int64_t> time;
  // Its cells in the columns of the log that the model reads, or null.
  const Cells* details = nullptr;
};

struct StreamRequest {
  Stream stream;
  // As in Request.
  std::optional<int64_t> time;
};
using StreamQuestion = QuestionOf<StreamRequest>;

// Serves users event by event. Each open stream holds one user's caches in a slot, so that a new
// event takes one step instead of a pass over the history. Up to max_len events, a stream answers
// as Model::Answer does for its whole history, to rounding.
//
// Threads may share a pool. Calls that name the same stream take turns. A forked child has its
// own copy of the streams, which it can use if it can use the model.
class StreamPool {
 public:
  // Reserves every slot's memory, or throws OutOfMemory.
  explicit StreamPool(const Model& model, const StreamOptions& options = {});
  StreamPool(StreamPool&& other) noexcept;
  StreamPool& operator=(StreamPool&& other) noexcept;
  ~StreamPool();

  // A stream without events, or ResourceExhausted if every slot is taken. `user` is as in Request.
  absl::StatusOr<Stream> Open(const Cells& user = {});
  void Close(Stream stream);
  // Forgets the stream's events, and keeps its user's features.
  void Reset(Stream stream);

  // If one of these throws, none of its events has been added. They may return before a GPU has
  // finished.
  void Append(Stream stream, std::string_view item, std::optional<int64_t> time = std::nullopt,
              const Cells& details = {});
  // A stream may come up any number of times, with its oldest event first.
  void AppendEach(std::span<const StreamEvent> events);

  Recommendation Recommend(Stream stream, int64_t k, const Shortlist& among = {}) const {
    return Answer({stream}, k, among);
  }
  Recommendation Answer(const StreamRequest& request, int64_t k, const Shortlist& among = {}) const;
  std::vector<Recommendation> RecommendEach(std::span<const StreamRequest> requests, int64_t k,
                                            const Shortlist& among = {}) const;
  // These two are as in Model, but throw for a stream that is not open.
  std::vector<absl::StatusOr<Recommendation>> AnswerEach(
      std::span<const StreamQuestion> questions) const;
  absl::StatusOr<Vector> UserVector(const StreamRequest& request) const;

  // As Model::Score. The candidates go on from the stream's caches. Some models with labels encode
  // the stream's window instead, once for all of them; docs/ranking.md says which.
  Scores Score(const StreamRequest& request, const std::vector<std::string>& candidates) const;

  // The events that matter to the stream's future, by their raw ids, so that any pool can restore
  // them: one on another device, or for another model.
  std::string Save(Stream stream) const;
  // Opens a stream from those bytes. Its next use encodes it.
  absl::StatusOr<Stream> Restore(std::string_view saved);

  // How many of the stream's latest events the model sees.
  int64_t WindowOf(Stream stream) const;

  int64_t slots() const;
  int64_t open_streams() const;
  // False if a branch of the model has no incremental step. Then each request encodes its window.
  bool incremental() const;

 private:
  class State;
  struct DeleteIfUsable {
    void operator()(State* state) const;
  };

  // Throws if this was moved from.
  State& state() const;

  std::unique_ptr<State, DeleteIfUsable> state_;
};

}  // namespace reel
