#pragma once

#include <cstdint>
#include <optional>

namespace reel {

struct StreamOptions {
  // How many streams may be open at once.
  int64_t slots = 1024;
  // How many of its oldest events, or visits, a stream drops when it would pass the model's
  // max_len. It then encodes the rest again, so an event costs max_len / slide steps on average.
  // With 1, a stream always sees what a whole history does. The default is a quarter of max_len, or
  // 1 for a model that is not incremental.
  std::optional<int64_t> slide;
  // Replays a single event's step on a GPU as one CUDA graph. It changes no result.
  bool graph = true;
};

}  // namespace reel
