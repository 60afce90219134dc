#include "reel/data/visits.h"

#include <algorithm>
#include <iterator>

namespace reel {
namespace {

// A history without times happens at one moment.
bool IsInsideVisit(const History& history, int64_t place) {
  return place > 0 && place < history.size() &&
         (history.times.empty() || history.times[place] == history.times[place - 1]);
}

}  // namespace

int64_t Pace::After(const History& history, int64_t place, int64_t steps) const {
  if (!visits) return std::min(place + steps, history.size());
  while (steps > 0 && place < history.size()) steps -= IsInsideVisit(history, ++place) ? 0 : 1;
  return place;
}

int64_t Pace::Before(const History& history, int64_t place, int64_t steps) const {
  if (!visits) return std::max<int64_t>(place - steps, 0);
  while (steps > 0 && place > 0) steps -= IsInsideVisit(history, --place) ? 0 : 1;
  return place;
}

int64_t Pace::LatestKnown(const History& history, int64_t most) const {
  int64_t first = history.size();
  while (first > 0 && most > 0) {
    if (history.items[--first] < 0) continue;
    first = Before(history, first + 1);
    --most;
  }
  return first;
}

int64_t Pace::Count(const History& history) const {
  int64_t steps = history.size();
  for (int64_t place = 1; visits && place < history.size(); ++place)
    steps -= IsInsideVisit(history, place) ? 1 : 0;
  return steps;
}

int64_t Pace::Read(const History& history, int64_t place, std::vector<int32_t>& items) const {
  const int64_t end = After(history, place);
  items.clear();
  std::ranges::copy_if(history.items.subspan(place, end - place), std::back_inserter(items),
                       [](int32_t item) { return item >= 0; });
  SortDistinct(items);
  return end;
}

}  // namespace reel
