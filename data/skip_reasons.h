#pragma once

#include <array>
#include <cstdint>

namespace reel::internal {

enum SkipReason : uint8_t {
  kNoUser,
  kNoItem,
  kMalformed,
  kReturn,
  kEventType,
  kRating,
  kOverlap,
  kPlaceholder,
  kRepeat,
  kCore
};

struct SkipName {
  // In LogReading::skipped.
  const char* key;
  const char* words;
};

// By reason.
inline constexpr std::array kSkipNames = {SkipName{"no_user", "without a user"},
                                          SkipName{"no_item", "without an item"},
                                          SkipName{"malformed", "malformed"},
                                          SkipName{"return", "returned or removed"},
                                          SkipName{"event_type", "of other event types"},
                                          SkipName{"rating", "without the minimum rating"},
                                          SkipName{"overlap", "that another file has too"},
                                          SkipName{"no_time", "with a placeholder for a time"},
                                          SkipName{"repeat", "repeating the event before"},
                                          SkipName{"k_core", "outside the k-core"}};

using SkipCounts = std::array<int64_t, kSkipNames.size()>;

}  // namespace reel::internal
