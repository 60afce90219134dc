#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "reel/core/graph.h"
#include "reel/core/internal/handles.h"
#include "reel/models/recommender.h"

namespace reel::internal {

// Events [begin, end) of the window of the stream in a slot. They are whole steps, of which there
// is at least one.
struct Stretch {
  int64_t slot = 0;
  History window;
  int64_t begin = 0;
  int64_t end = 0;
};

// The device's side of a stream pool: each slot's caches, and its latest query. It runs under the
// current context, and threads may use different slots at once.
//
// Under the anchor kRequest a row depends on when the next event happens, and a visit may still
// grow. So there a window's last step stays out of the caches, and each request takes a provisional
// step over it.
class StreamCaches {
 public:
  // `model` must outlive this.
  StreamCaches(const Recommender& model, std::vector<BranchCache> caches, int64_t slots,
               bool graph);
  StreamCaches(const StreamCaches&) = delete;
  StreamCaches& operator=(const StreamCaches&) = delete;

  // How many of a window's events belong in the caches.
  int64_t Cacheable(const History& window) const {
    return pace_.Before(window, window.size(), holds_back_last_ ? 1 : 0);
  }

  // Adds each stretch to its slot's caches, which hold the events before it.
  void Commit(std::span<const Stretch> stretches) const { Encode(stretches, false); }

  // [streams, dim]: the queries after windows whose cacheable events have all been committed.
  Tensor QueriesAfter(std::span<const int64_t> slots, std::span<const History> windows) const;

  // Whether a window has events, and the caches have all that its candidates need of them.
  bool CanPredict(const History& window) const {
    return window.size() > 0 && !holds_back_last_ && model_.AllTakeCandidates();
  }
  // PredictLabels after such a window, which has been committed.
  std::vector<float> Predict(int64_t slot, const History& window,
                             std::span<const int32_t> candidates) const;

 private:
  // The inputs of one pass through the model.
  struct Pass {
    Handles Tensors() { return Handles().Add(rows, places.events, places.slots, places.starts); }

    StreamPlaces places;
    // The slots again, as i32.
    Tensor rows;
  };

  // The step of one event or visit of a stream that has begun.
  struct Replay {
    Pass pass;
    std::optional<InputBuffer> inputs;
    std::optional<Graph> graph;
  };

  void Encode(std::span<const Stretch> stretches, bool provisional) const;
  // On the CPU. Either every stretch begins its window, or none does.
  Pass Pack(std::span<const Stretch* const> stretches, bool provisional) const;
  void Run(Pass pass) const;
  void Compute(const Pass& pass) const;
  void Capture(Replay& replay, bool provisional);

  const Recommender& model_;
  Pace pace_;
  bool holds_back_last_;
  std::vector<BranchCache> caches_;
  // [slots, dim].
  Tensor queries_;
  Replay committed_step_;
  Replay provisional_step_;
};

}  // namespace reel::internal
