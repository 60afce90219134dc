// What no option changes. docs/serving.md states the same.
#pragma once

#include <chrono>
#include <cstdint>

namespace reel::internal {

// Of one request.
inline constexpr int64_t kMostHeadBytes = 16 << 10;
inline constexpr int64_t kMostBodyBytes = 1 << 20;

// For a client to send a request that it has begun, and again to take the reply.
inline constexpr std::chrono::seconds kTransferTime(10);
// While a request has waited so long for its turn, others are refused.
inline constexpr std::chrono::seconds kLongestWait(1);
// Of the bodies that wait for their turn, and again of those that are being sent either way.
inline constexpr int64_t kMostHeldBytes = int64_t{64} << 20;

}  // namespace reel::internal
