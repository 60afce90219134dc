#include "reel/data/trained_events.h"

#include <algorithm>
#include <utility>

#include "reel/core/random.h"

namespace reel {
namespace {

using Mark = TrainedEvents::Mark;

uint64_t HashOfId(std::string_view id) {
  uint64_t hash = 0;
  for (const unsigned char byte : PlainSpelling(id)) hash = RandomBits(hash, byte);
  return hash;
}

// It may lie beyond the history's end.
int64_t PlaceAfter(const Mark& mark, const Log& log, const History& history) {
  const auto has_its_item = [&](int64_t place) {
    return history.items[place] >= 0 && HashOfId(log.items()[history.items[place]]) == mark.item;
  };
  const int64_t last = mark.events - 1;
  if (mark.time != TrainedEvents::kNoTime && log.has_times()) {
    if (last < history.size() && history.times[last] == mark.time && has_its_item(last))
      return mark.events;
    if (history.size() > 0 && history.times.back() < mark.time) return history.size() + 1;
    return std::ranges::upper_bound(history.times, mark.time) - history.times.begin();
  }
  // A looser filter moves the event back, and a stricter one or a later start moves it forward.
  for (int64_t place = last; place < history.size(); ++place) {
    if (has_its_item(place)) return place + 1;
  }
  for (int64_t place = std::min(last, history.size()); place-- > 0;) {
    if (has_its_item(place)) return place + 1;
  }
  return mark.events;
}

}  // namespace

TrainedEvents::TrainedEvents(std::vector<Mark> marks) : marks_(std::move(marks)) {
  std::ranges::stable_sort(marks_, {}, &Mark::user);
  marks_.erase(std::ranges::unique(marks_, {}, &Mark::user).begin(), marks_.end());
}

const Mark* TrainedEvents::Find(uint64_t user) const {
  const auto found = std::ranges::lower_bound(marks_, user, {}, &Mark::user);
  return found != marks_.end() && found->user == user ? &*found : nullptr;
}

TrainedEvents TrainedEvents::With(const Log& log, const std::vector<int64_t>& counts) const {
  std::vector<Mark> marks;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    const uint64_t hash = HashOfId(log.users()[user]);
    const Mark* earlier = Find(hash);
    const int64_t count = counts[user];
    if (count == 0 || (earlier != nullptr && PlaceAfter(*earlier, log, history) > count)) continue;
    const bool time_tells = log.has_times() && (count == history.size() ||
                                                history.times[count] > history.times[count - 1]);
    marks.push_back({.user = hash,
                     .events = count,
                     .time = log.has_times() ? history.times[count - 1] : kNoTime,
                     .item = time_tells ? 0 : HashOfId(log.items()[history.items[count - 1]])});
  }
  marks.insert(marks.end(), marks_.begin(), marks_.end());
  return TrainedEvents(std::move(marks));
}

std::vector<int64_t> TrainedEvents::CountsIn(const Log& log) const {
  std::vector<int64_t> counts(log.users().size());
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    if (const Mark* mark = Find(HashOfId(log.users()[user])))
      counts[user] = std::min(PlaceAfter(*mark, log, history), history.size());
  }
  return counts;
}

}  // namespace reel
