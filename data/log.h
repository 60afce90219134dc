#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "reel/data/events.h"
#include "reel/data/feature_table.h"
#include "reel/data/shared_array.h"
#include "reel/data/times.h"
#include "reel/data/vocabulary.h"

namespace reel {

// The features of a log's events.
struct EventFeatures {
  FeatureKinds kinds;
  // The one that has the types of event, which data.targets goes by.
  std::string type = "event";
  // What the events' details stand for. The first is empty.
  TermLists details;
};

// What a Log consists of. They are its own memory, or that of a mapped file.
struct LogArrays {
  Vocabulary users;
  Vocabulary items;
  // Where each user's events start, and the last one's end.
  SharedArray<int64_t> offsets;
  // A column that the log lacks is empty.
  EventColumns<SharedArray> events;
  int64_t ties = 0;
  // The rows that are no events, such as those that a filter dropped, if there are any. Each has
  // for its time twice the number of its user's events before it, plus one if the next event is in
  // the same second.
  std::shared_ptr<const LogArrays> dropped;
  // Null unless the events have details.
  std::shared_ptr<const EventFeatures> features;
  // These may lack some of the log's ids, and have others.
  FeatureTable item_table;
  FeatureTable user_table;
};

// Who chose which item when, grouped by user and sorted by time. Copies share their storage.
class Log {
 public:
  Log() = default;
  // From what arrays() gives, which is taken on trust.
  explicit Log(LogArrays arrays);

  const Vocabulary& users() const { return arrays_.users; }
  const Vocabulary& items() const { return arrays_.items; }
  int64_t events() const { return std::ssize(*arrays_.events.items); }
  // Those whose item is outside the vocabulary.
  int64_t unknown_events() const { return History{*arrays_.events.items}.unknown_events(); }
  bool has_times() const { return !arrays_.events.times->empty(); }
  // Events whose time, at its full precision, is that of their user's event before.
  int64_t ties() const { return arrays_.ties; }

  // The earliest and the latest time, if there are any.
  std::optional<std::pair<int64_t, int64_t>> time_range() const;

  History history(int32_t user) const;
  // The user's first `count` events, and what was seen before the next.
  History history(int32_t user, int64_t count) const;

  // The same events, indexed by another vocabulary, such as a trained model's.
  Log WithItems(const Vocabulary& items) const;
  // With the events of each visit in the order of their items, and its dropped rows after them, so
  // that nothing depends on the file's order.
  Log WithSortedVisits() const;
  // With the users too who have rows but no event. Their histories are empty.
  Log WithIdleUsers() const;

  // With the features of its items, or of its users, for a model to read.
  Log WithItemTable(FeatureTable table) const;
  Log WithUserTable(FeatureTable table) const;

  const LogArrays& arrays() const { return arrays_; }

 private:
  LogArrays arrays_;
  // Each user's index among those of the dropped rows, or -1, and the rows' items as this log's.
  SharedArray<int32_t> dropped_users_;
  SharedArray<int32_t> dropped_items_;
  // Each user's row of their table, or -1.
  SharedArray<int32_t> user_rows_;
};

}  // namespace reel
