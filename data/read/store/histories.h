#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "reel/data/log.h"
#include "reel/data/read/store/buffer.h"
#include "reel/data/read/store/details.h"
#include "reel/data/read/store/sort_ids.h"
#include "reel/data/source.h"

namespace reel::internal {

// A log that may still lose events. Its arrays are those of LogArrays, with room to spare once it
// has.
//
// Until SetAside takes them out, the rows that have a user but are no events lie among the user's
// events, each with the complement of its item.
struct Histories {
  int64_t events() const { return offsets[users.size()]; }
  std::span<int32_t> ItemsOf(int64_t user) const {
    return {item_indices.begin() + offsets[user], item_indices.begin() + offsets[user + 1]};
  }

  LogArrays Finish() && {
    const int64_t count = events();
    const int64_t timed = times.empty() ? 0 : count;
    const SharedArray<int64_t> starts = std::move(offsets).Share(users.size() + 1);
    const int64_t detailed = detail_places.empty() ? 0 : count;
    if (detailed > 0) features.details = TermsOfIds(details);
    return {std::move(users).Finish(),
            std::move(items).Finish(),
            starts,
            {.items = std::move(item_indices).Share(count),
             .times = std::move(times).Share(timed),
             .details = std::move(detail_places).Share(detailed)},
            std::count(tied.begin(), tied.begin() + std::min(timed, tied.size()), true),
            /*dropped=*/nullptr,
            detailed > 0 ? std::make_shared<const EventFeatures>(std::move(features)) : nullptr};
  }

  IdArrays users;
  IdArrays items;
  Buffer<int64_t> offsets;
  Buffer<int32_t> item_indices;
  // Both empty without times.
  Buffer<int64_t> times;
  // Whether an event's time, at its full precision, is that of its user's event before.
  Buffer<bool> tied;
  // The rest is empty unless the events have features. Their places count the details from 1.
  IdArrays details;
  Buffer<Details> detail_places;
  EventFeatures features;
};

// How many events each filter removed.
struct Thinned {
  int64_t outside_core = 0;
  int64_t repeats = 0;
};

// Removes events, and the users and items that are left without a row. Dropped rows do not count,
// and stay.
Thinned Thin(const Thinning& thinning, Histories& histories);

// Removes those too.
void RemoveDroppedRows(Histories& histories);

// Removes the users and items that have no row.
void DropUnusedIds(Histories& histories);

// Drops the events whose time stands for "unknown" or "never", as 1970-01-01 and 9999-12-31 do: a
// moment that is no plausible time, and over ten years from all others. Returns how many.
int64_t DropPlaceholderTimes(Histories& histories);

// Whether many events follow a dropped row of their item, as purchases follow views, or share its
// time.
bool DroppedRowsLeadToEvents(const Histories& histories);

// The log, with the dropped rows beside it. Unless they are `seen`, only their users are kept.
Log SetAside(Histories histories, bool seen);

}  // namespace reel::internal
