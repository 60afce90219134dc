#include "reel/data/events.h"

#include <algorithm>
#include <utility>

namespace reel {

int64_t History::unknown_events() const {
  return std::ranges::count_if(items, [](int32_t item) { return item < 0; });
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
  rows_.items.reserve(sequences);
  lengths_.reserve(sequences);
  if (!timed) return;
  for (std::vector<int64_t>* times : {&rows_.times, &before_, &requests_})
    times->reserve(sequences);
}

void EventPacker::Add(const History& history, int64_t begin, int64_t end) {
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
  const auto append = [first = rows_.size()](auto& column, auto more) {
    if (more.empty()) return;
    column.resize(first);  // zeros for the histories that lacked it
    if (more.size() == 1) return column.push_back(more[0]);
    column.insert(column.end(), more.begin(), more.end());
  };
  ForEachColumn(append, rows_, rows);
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
  const auto pad = [](Tensor& tensor, auto& values, int64_t size, int filler = 0) {
    values.resize(size, filler);
    tensor = Tensor::Of(values, Device::Cpu());
  };
  const auto pad_column = [&](Tensor& tensor, auto& column) {
    if (timed_ || &tensor != &events.times) pad(tensor, column, events.segments.rows());
  };
  pad(events.items, rows_.items, events.segments.rows(), -1);
  ForEachFurtherColumn(pad_column, events, rows_);
  if (!timed_) return events;
  pad(events.before, before_, events.segments.sequences());
  pad(events.requests, requests_, events.segments.sequences());
  return events;
}

}  // namespace reel
