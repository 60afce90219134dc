// Undoes what exporting did to the rows of a log: files that run backwards, and files that overlap.
#pragma once

#include <cstdint>
#include <span>

#include "reel/data/read/store/buffer.h"
#include "reel/data/read/store/moments.h"

namespace reel::internal {

// A log's rows in the order that they came. A row that is no event has the complement of its item.
struct RowArrays {
  int64_t size() const { return users.size(); }

  Buffer<int32_t> users;
  Buffer<int32_t> items;
  // Empty unless the events have features.
  Buffer<int32_t> details;
  // Either may be empty, and then reads as zeros.
  Moments times;
  Moments order_keys;
};

// `file_ends` says where the rows of each file end, and is kept up to date.

// Turns round the files that have the newest row first, so that their ties keep the true order.
// Returns whether there was one.
bool TurnOldestFirst(RowArrays& rows, std::span<int64_t> file_ends);

// Where two files have the same rows for the period that both cover, removes those of one. Returns
// how many events that was.
int64_t RemoveOverlaps(RowArrays& rows, std::span<const int64_t> file_ends, int threads);

}  // namespace reel::internal
