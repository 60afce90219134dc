#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

#include "reel/data/read/store/file_order.h"
#include "reel/data/read/store/histories.h"
#include "reel/data/read/store/id_table.h"
#include "reel/data/read/store/moments.h"

namespace reel::internal {

// Consecutive events on their way into a store.
struct EventBatch {
  int64_t size() const { return items.size(); }
  void Clear();

  IdBatch users;
  IdBatch items;
  // Of every event, or of none.
  std::vector<Timestamp> times;
  // Likewise: numbers that order ties, each as a whole part and billionths.
  std::vector<Timestamp> order_keys;
  // Likewise, as AsId gives them.
  IdBatch details;
  // The places of the rows among them that are no events.
  std::vector<int64_t> dropped;
};

// A log's events in the order that they came, as columns of numbers.
class EventStore {
 public:
  EventStore() = default;
  EventStore(const EventStore& other);

  // Stores `batch` from place `first` on. Any threads may call it at once.
  void Put(int64_t first, const EventBatch& batch);

  RowArrays& rows() { return rows_; }

  // Once all rows are in, turns the numbers of their users and items into indices.
  void IndexIds(int threads);

  // After that, groups the rows by user, and sorts them by time, then by order key, and then by
  // place or, with `shuffle_ties`, by a fixed permutation of the events' places.
  Histories Group(bool shuffle_ties, int threads) &&;

 private:
  IdTable user_ids_;
  IdTable item_ids_;
  IdTable detail_ids_;
  // Guards the columns, which move as they grow.
  std::mutex mutex_;
  RowArrays rows_;
  Histories histories_;
};

}  // namespace reel::internal
