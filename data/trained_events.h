#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/log.h"

namespace reel {

// How far into each user's history a model has been trained, so that it is never scored on what it
// has learnt. It holds checksums of ids, and no id itself.
class TrainedEvents {
 public:
  // The last event of one user that was trained on.
  struct Mark {
    uint64_t user = 0;
    // How many events of its log that made.
    int64_t events = 0;
    // kNoTime if that log had none.
    int64_t time = 0;
    // 0 where the time alone tells it from the next event, so that a model gives less away.
    uint64_t item = 0;

    bool operator==(const Mark&) const = default;
  };
  static constexpr int64_t kNoTime = INT64_MIN;

  TrainedEvents() = default;
  explicit TrainedEvents(std::vector<Mark> marks);

  // These and the first `counts[user]` events of each user of `log`.
  TrainedEvents With(const Log& log, const std::vector<int64_t>& counts) const;

  // For each user of `log`, how many of their events are no later than the last that was trained
  // on. That log may have more or fewer events, before or after. In doubt it counts too many.
  std::vector<int64_t> CountsIn(const Log& log) const;

  bool empty() const { return marks_.empty(); }
  // In order of `user`.
  const std::vector<Mark>& marks() const { return marks_; }

 private:
  const Mark* Find(uint64_t user) const;

  std::vector<Mark> marks_;
};

}  // namespace reel
