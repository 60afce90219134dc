#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/serve/engine.h"
#include "reel/serve/stream_options.h"
#include "reel/serve/streams/stream_caches.h"
#include "reel/serve/streams/stream_events.h"

namespace reel::internal {

struct SlotRequest {
  int64_t slot = 0;
  std::optional<int64_t> time;
};

struct SlotQuestion {
  SlotRequest request;
  int64_t k = 0;
  const ItemLists* lists = nullptr;
};

// One model's streams, each with its events and its caches. It locks nothing: threads may use
// different slots at once, and its owner sees to it that they do. No call names a slot twice.
class StreamSlots {
 public:
  StreamSlots(std::shared_ptr<const Engine> engine, const StreamOptions& options);

  const std::shared_ptr<const Engine>& engine() const { return engine_; }
  const WindowRule& rule() const { return rule_; }
  bool incremental() const { return caches_.has_value(); }
  int64_t size() const { return std::ssize(slots_); }
  // The model's index of an id, or -1.
  int32_t IndexOf(std::string_view id) const { return engine_->IndexOf(id, indices_); }

  StreamEvents& events(int64_t slot) { return slots_[slot].events; }
  void Replace(int64_t slot, StreamEvents events) { slots_[slot] = {.events = std::move(events)}; }
  // As StreamEvents::Add, which takes the order of times on trust. Settle must follow.
  void Add(int64_t slot, std::string_view id, int32_t item, std::optional<int64_t> time,
           std::span<const Term> details) {
    Slot& own = slots_[slot];
    // The first time dates the events before it too, which were encoded at 0.
    if (time && !own.events.time()) own.cached = 0;
    own.events.Add(id, item, time, details);
  }
  // Slides the windows, and encodes what the caches lack. If it throws, no event has been dropped.
  void Settle(std::span<const int64_t> slots);

  // These take slots that have settled.
  std::vector<Recommendation> Recommend(std::span<const SlotRequest> requests, int64_t k,
                                        const Shortlist& among);
  Answers AnswerEach(std::span<const SlotQuestion> questions);
  absl::StatusOr<Scores> Score(const SlotRequest& request, std::span<const int32_t> candidates);
  absl::StatusOr<Vector> UserVector(const SlotRequest& request);

 private:
  // Threads that use different slots share no cache line, and a usual event reads only two.
  struct alignas(128) Slot {
    // How many events of the window are in the device's caches.
    int64_t cached = 0;
    StreamEvents events;
  };

  absl::StatusOr<History> WindowFor(const SlotRequest& request) const;
  // From the caches, if there are any. Both arguments must outlive the result.
  QueriesOf CachedQueries(std::span<const SlotRequest> requests,
                          std::span<const History> windows) const;
  // How many of a slot's events the rule drops.
  int64_t Excess(int64_t slot) const { return rule_.Dropped(slots_[slot].events.window()); }
  // Brings the caches up to the windows that are left once the rule has dropped its events.
  void CatchUp(std::span<const int64_t> slots);

  std::shared_ptr<const Engine> engine_;
  WindowRule rule_;
  const ItemIndices& indices_;
  std::optional<StreamCaches> caches_;
  std::vector<Slot> slots_;
};

// The places of `requests`, in rounds in which no `key_of(request)` comes twice.
template <typename Request, typename KeyOf>
std::vector<std::vector<size_t>> DistinctRounds(std::span<const Request> requests,
                                                const KeyOf& key_of) {
  std::vector<std::vector<size_t>> rounds;
  // For each key, the first round after those that have it.
  absl::flat_hash_map<std::invoke_result_t<KeyOf, const Request&>, size_t> next;
  for (size_t place = 0; place < requests.size(); ++place) {
    size_t& round = next[key_of(requests[place])];
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round++].push_back(place);
  }
  return rounds;
}

}  // namespace reel::internal
