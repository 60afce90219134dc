// What an event consists of, and the forms that events take between a log and a model.
//
// An event has an item, a time, and details, which stand for any other columns of the log.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include "reel/core/jagged.h"
#include "reel/core/target_rows.h"
#include "reel/data/feature_packer.h"

namespace reel {

// Stands for the cells that an event has in the log's columns of features. It is the place of their
// terms in some TermLists, and 0 if it has none.
using Details = uint32_t;

// Some events, with a `Column` of values for each thing that is known of them.
template <template <typename> class Column>
struct EventColumns {
  // Indices into a vocabulary, or -1 for an item outside it.
  Column<int32_t> items;
  // Unix seconds.
  Column<int64_t> times;
  Column<Details> details;
};

// Each column is a single value.
using OneEvent = EventColumns<std::type_identity_t>;

// Calls `visit` for each column after the items, with that column of each of `sets`.
template <typename Visit, typename... Sets>
void ForEachFurtherColumn(const Visit& visit, Sets&... sets) {
  visit(sets.times...);
  visit(sets.details...);
}

// The same for all columns.
template <typename Visit, typename... Sets>
void ForEachColumn(const Visit& visit, Sets&... sets) {
  visit(sets.items...);
  ForEachFurtherColumn(visit, sets...);
}

class Habits;

// A view of one user's events, oldest first. Any column but `items` may be empty.
struct History {
  std::span<const int32_t> items;
  std::span<const int64_t> times;

  // When the next item is asked for, if later than the last event. Only `request` models read it.
  std::optional<int64_t> request_time;
  // Items that count as seen although the model is not shown them, such as those of the rows that a
  // filter dropped. They are indexed like `items`, and may repeat.
  std::span<const int32_t> also_seen;
  // If there were events before these, as in a long stream, what they say of repeats.
  const Habits* earlier = nullptr;
  std::span<const Details> details;
  // What those are places in.
  const TermLists* detail_terms = nullptr;
  // The user's own features.
  std::span<const Term> user;

  int64_t size() const { return std::ssize(items); }
  // Without times, all events are at 0.
  int64_t TimeOf(int64_t event) const { return times.empty() ? 0 : times[event]; }
  std::span<const Term> TermsOf(int64_t event) const {
    return details.empty() || details[event] == 0 ? std::span<const Term>()
                                                  : (*detail_terms)[details[event]];
  }
  // How many of the events have an item outside the vocabulary.
  int64_t unknown_events() const;
  // Only the events and the user.
  History Slice(int64_t begin, int64_t count) const {
    History slice = {.detail_terms = detail_terms, .user = user};
    const auto cut = [=](auto& part, auto all) {
      part = all.empty() ? all : all.subspan(begin, count);
    };
    ForEachColumn(cut, slice, *this);
    return slice;
  }
};

template <typename T>
using VectorOf = std::vector<T>;

// Events that own their memory. Their details may be empty, as long as all are 0.
struct EventList : EventColumns<VectorOf> {
  int64_t size() const { return std::ssize(items); }
  History view() const {
    History history;
    ForEachColumn([](auto& view, const auto& column) { view = column; }, history, *this);
    return history;
  }

  void Add(const OneEvent& event) {
    if (event.details != 0 || !details.empty()) {
      details.resize(size());
      details.push_back(event.details);
    }
    items.push_back(event.items);
    times.push_back(event.times);
  }
  void Truncate(int64_t count);
  void EraseFirst(int64_t count);
};

template <typename T>
using TensorOf = std::conditional_t<std::is_same_v<T, Details>, Features, Tensor>;

// The events of several sequences as a model takes them: a tensor for each column, with a row for
// each event or visit. Spare rows have the item -1.
struct Events : EventColumns<TensorOf> {
  Segments segments;
  // i64 [sequences]: the time of the event before each sequence, and of whatever follows it.
  Tensor before;
  Tensor requests;
  // If the sequences go on from an earlier call: how many rows came before each.
  Indices starts;
  // If the rows are visits: the distinct items of each, ascending. `items` has the lowest.
  Jagged visits;
  // With a row for each sequence. These and the details are there only if the model reads them.
  Features users;
  // If some of the rows are candidates for a ranking head; see Slate.
  TargetRows targets;

  Events To(Device device) const;
};

// Calls `visit` for each member that holds tensors, with that member of each of `sets`.
template <typename Visit, typename... Others>
void ForEachTensor(const Visit& visit, Events& events, Others&... others) {
  ForEachColumn(visit, events, others...);
  visit(events.segments, others.segments...);
  visit(events.before, others.before...);
  visit(events.requests, others.requests...);
  visit(events.starts, others.starts...);
  visit(events.visits, others.visits...);
  visit(events.users, others.users...);
  visit(events.targets, others.targets...);
}

// The first `sorted` are in order already.
void SortDistinct(std::vector<int32_t>& items, int64_t sorted = 0);

// `values` on the CPU, followed by `filler` up to `size`.
template <typename T>
Tensor PaddedTensor(std::vector<T> values, int64_t size, T filler) {
  values.resize(size, filler);
  return Tensor::Of(values, Device::Cpu());
}

}  // namespace reel
