#include "reel/serve/streams/unknown_events.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace reel::internal {

void UnknownEvents::Add(std::string_view id, OneEvent event, int64_t place) {
  if (id.size() <= kLongestId) {
    events_.push_back({std::string(id), place});
    columns_.Add(event);
  }
  ++count_;
}

void UnknownEvents::AddEarlier(std::string_view id) {
  if (id.size() <= kLongestId) Remember(std::string(id));
  ++count_;
}

void UnknownEvents::Rewind(Mark mark) {
  count_ = mark.count;
  events_.resize(mark.events);
  columns_.Truncate(std::ssize(events_));
}

void UnknownEvents::Drop(int64_t known) {
  const size_t leaving = Leaving(known);
  if (leaving == 0 && known == 0) return;
  for (Event& event : std::span(events_).first(leaving)) Remember(std::move(event.id));
  events_.erase(events_.begin(), events_.begin() + leaving);
  columns_.EraseFirst(static_cast<int64_t>(leaving));
  for (Event& event : events_) event.place -= known;
  // One call may have added any number.
  if (events_.capacity() <= 2 * kMostKept) return;
  events_.shrink_to_fit();
  ForEachColumn([](auto& column) { column.shrink_to_fit(); }, columns_);
}

void UnknownEvents::PrepareToDrop(int64_t known) {
  if (const size_t leaving = Leaving(known); leaving > 0)
    earlier_.reserve(std::min(std::bit_ceil(earlier_.size() + leaving), kMostKept));
}

size_t UnknownEvents::Leaving(int64_t known) const {
  if (count_ == 0) return 0;
  const auto latest = events_.end() - std::min(events_.size(), kMostKept);
  if (known == 0) return latest - events_.begin();
  return std::ranges::lower_bound(latest, events_.end(), known, {}, &Event::place) -
         events_.begin();
}

void UnknownEvents::Remember(std::string id) {
  std::erase(earlier_, id);
  if (earlier_.size() == kMostKept) earlier_.erase(earlier_.begin());
  earlier_.push_back(std::move(id));
}

}  // namespace reel::internal
