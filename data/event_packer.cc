#include "reel/data/event_packer.h"

#include <algorithm>
#include <utility>

namespace reel {

EventPacker::EventPacker(bool timed, Pace pace, const FeatureSpaces* spaces, size_t sequences)
    : timed_(timed), pace_(pace) {
  // A visit has room for the details of so many unlike events.
  constexpr int64_t kDetailsInVisit = 8;
  if (spaces != nullptr && !spaces->events.empty())
    details_.emplace(spaces->events, pace.visits ? kDetailsInVisit : 1);
  if (spaces != nullptr && !spaces->users.empty()) users_.emplace(spaces->users);
  rows_.items.reserve(sequences);
  lengths_.reserve(sequences);
  if (!timed) return;
  for (std::vector<int64_t>* times : {&rows_.times, &before_, &requests_})
    times->reserve(sequences);
}

void EventPacker::Add(const History& history, int64_t begin, int64_t end) {
  pace_.visits ? AddVisits(history, begin, end) : AddEvents(history, begin, end);
  EndSequence(history, begin, end);
}

void EventPacker::AddLatestKnown(const History& history, int64_t most) {
  const int64_t first = pace_.LatestKnown(history, most);
  if (pace_.visits) {
    Add(history, first, history.size());
    return;
  }
  for (int64_t begin = first, end = first; begin < history.size(); begin = ++end) {
    while (end < history.size() && history.items[end] >= 0) ++end;
    AddEvents(history, begin, end);
  }
  EndSequence(history, first, history.size());
}

void EventPacker::AddVisits(const History& history, int64_t begin, int64_t end) {
  for (std::vector<int32_t> items; begin < end;) {
    const int64_t first = std::exchange(begin, pace_.Read(history, begin, items));
    if (items.empty()) continue;
    AddRows(history, first, first + 1);
    rows_.items.back() = items.front();
    members_.insert(members_.end(), items.begin(), items.end());
    visit_sizes_.push_back(std::ssize(items));
    if (!details_) continue;
    std::vector<std::span<const Term>> terms;
    for (int64_t event = first; event < begin; ++event) {
      if (history.items[event] >= 0) terms.push_back(history.TermsOf(event));
    }
    details_->AddMean(terms);
  }
}

void EventPacker::AddEvents(const History& history, int64_t begin, int64_t end) {
  AddRows(history, begin, end);
  for (int64_t event = begin; details_ && event < end; ++event)
    details_->Add(history.TermsOf(event));
}

void EventPacker::AddRows(const History& history, int64_t begin, int64_t end) {
  History rows = history.Slice(begin, end - begin);
  rows.details = {};
  if (!timed_) rows.times = {};
  const auto append = [first = rows_.size()](auto& column, auto more) {
    if (more.empty()) return;
    column.resize(first);  // zeros for the histories that lacked it
    if (more.size() == 1) return column.push_back(more[0]);
    column.insert(column.end(), more.begin(), more.end());
  };
  ForEachColumn(append, rows_, rows);
}

void EventPacker::EndSequence(const History& history, int64_t begin, int64_t end) {
  const std::span times = history.times;
  lengths_.push_back(rows() - std::exchange(ended_rows_, rows()));
  if (users_) users_->Add(history.user);
  if (!timed_) return;
  before_.push_back(begin > 0 && !times.empty() ? times[begin - 1] : 0);
  int64_t& request = requests_.emplace_back(0);
  if (times.empty()) return;
  // A request that is dated before the last event comes at once after it.
  request = end < history.size()
                ? times[end]
                : std::max(history.request_time.value_or(times.back()), times.back());
}

Events EventPacker::Pack(std::optional<Capacity> capacity, int64_t members) && {
  Events events = {.segments = Segments::FromLengths(lengths_, capacity, Device::Cpu())};
  const auto pad = [](Tensor& tensor, auto& values, int64_t size, int filler = 0) {
    values.resize(size, filler);
    tensor = Tensor::Of(values, Device::Cpu());
  };
  pad(events.items, rows_.items, events.segments.rows(), -1);
  if (details_) events.details = std::move(*details_).Pack(events.segments.rows());
  if (users_) events.users = std::move(*users_).Pack(events.segments.sequences());
  if (pace_.visits) {
    const Capacity room = {std::max(members, std::ssize(members_)), events.segments.rows()};
    events.visits = {PaddedTensor(std::move(members_), room.rows, -1),
                     Segments::FromLengths(visit_sizes_, room, Device::Cpu())};
  }
  if (!timed_) return events;
  pad(events.times, rows_.times, events.segments.rows());
  pad(events.before, before_, events.segments.sequences());
  pad(events.requests, requests_, events.segments.sequences());
  return events;
}

Events OneBlankEvent() {
  constexpr int32_t kItem = 0;
  EventPacker packer;
  packer.Add({.items = {&kItem, 1}}, 0, 1);
  return std::move(packer).Pack();
}

}  // namespace reel
