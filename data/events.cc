#include "reel/data/events.h"

#include <algorithm>
#include <utility>

namespace reel {

int64_t History::unknown_events() const {
  return std::ranges::count_if(items, [](int32_t item) { return item < 0; });
}

[[gnu::noinline]] void EventList::AppendMany(const History& events) {
  const int64_t total = size() + events.size();
  const auto append = [=](auto& column, auto more) {
    column.insert(column.end(), more.begin(), more.end());
    column.resize(total);
  };
  ForEachColumn(append, *this, events);
}

void EventList::Resize(int64_t count) {
  ForEachColumn([=](auto& column) { column.resize(count); }, *this);
}

void EventList::EraseFirst(int64_t count) {
  ForEachColumn([=](auto& column) { column.erase(column.begin(), column.begin() + count); }, *this);
}

Events Events::OfOne() {
  constexpr int32_t kItem = 0;
  EventPacker packer;
  packer.Add({.items = {&kItem, 1}}, 0, 1);
  return std::move(packer).Pack();
}

Events Events::To(Device device) const {
  Events moved;
  const auto move = [=](auto& to, const auto& from) {
    if (from.defined()) to = from.To(device);
  };
  ForEachTensor(move, moved, *this);
  return moved;
}

EventPacker::EventPacker(bool timed, size_t sequences) : timed_(timed) {
  ForEachColumn([=](auto& column) { column.reserve(sequences); }, rows_);
  for (std::vector<int64_t>* each : {&lengths_, &before_, &requests_}) each->reserve(sequences);
}

// Streams call it for each event.
[[gnu::flatten]] void EventPacker::Add(const History& history, int64_t begin, int64_t end) {
  AddRows(history, begin, end);
  EndSequence(history, begin, end, end - begin);
}

void EventPacker::AddLatestKnown(const History& history, int64_t most) {
  int64_t first = history.size();
  int64_t length = 0;
  while (first > 0 && length < most) length += history.items[--first] >= 0 ? 1 : 0;
  for (int64_t begin = first, end = first; begin < history.size(); begin = ++end) {
    while (end < history.size() && history.items[end] >= 0) ++end;
    AddRows(history, begin, end);
  }
  EndSequence(history, first, history.size(), length);
}

void EventPacker::AddRows(const History& history, int64_t begin, int64_t end) {
  History rows = history.Slice(begin, end - begin);
  if (!timed_) rows.times = {};
  rows_.Append(rows);
}

void EventPacker::EndSequence(const History& history, int64_t begin, int64_t end, int64_t length) {
  const std::span times = history.times;
  lengths_.push_back(length);
  if (!timed_) return;
  before_.push_back(begin > 0 && !times.empty() ? times[begin - 1] : 0);
  int64_t& request = requests_.emplace_back(0);
  if (times.empty()) return;
  // A request that is dated before the last event comes at once after it.
  request = end < history.size()
                ? times[end]
                : std::max(history.request_time.value_or(times.back()), times.back());
}

Events EventPacker::Pack(std::optional<Capacity> capacity) && {
  Events events = {.segments = Segments::FromLengths(lengths_, capacity, Device::Cpu())};
  rows_.items.resize(events.segments.rows(), -1);
  rows_.Resize(events.segments.rows());

  if (timed_) {
    before_.resize(events.segments.sequences());
    requests_.resize(events.segments.sequences());
  } else {
    rows_.times.clear();
  }
  const auto copy = [&](Tensor& tensor, const auto& values) {
    if (timed_ || !values.empty()) tensor = Tensor::Of(values, Device::Cpu());
  };
  ForEachFurtherColumn(copy, events, rows_);
  events.items = Tensor::Of(rows_.items, Device::Cpu());
  copy(events.before, before_);
  copy(events.requests, requests_);
  return events;
}

}  // namespace reel
