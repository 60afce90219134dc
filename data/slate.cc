#include "reel/data/slate.h"

#include <algorithm>
#include <functional>
#include <span>

#include "reel/core/error.h"

namespace reel {
namespace {

// Those of the merged rows, whose `sources` from `events.segments.rows()` on are candidates.
std::vector<int64_t> MergedTimes(const Events& events, std::span<const int64_t> offsets,
                                 std::span<const int32_t> sources, bool knows_request) {
  const std::span given = events.times.span<const int64_t>();
  std::vector<int64_t> times(sources.size());
  for (size_t b = 0; b + 1 < offsets.size(); ++b) {
    int64_t time = events.requests.span<const int64_t>()[b];
    for (int64_t i = 0; i < offsets[b + 1] - offsets[b]; ++i) {
      const int64_t row = knows_request ? offsets[b + 1] - 1 - i : offsets[b] + i;
      if (sources[row] < std::ssize(given)) time = given[sources[row]];
      times[row] = time;
    }
  }
  return times;
}

}  // namespace

Slate SlatePacker::Pack(const Events& events, bool at_ends, std::optional<int64_t> room) && {
  const Device cpu = Device::Cpu();
  const std::span event_offsets = events.segments.known_offsets();
  const std::span event_items = events.items.span<const int32_t>();
  const int64_t event_rows = events.segments.rows();
  const int64_t sequences = events.segments.sequences();
  const int64_t candidates = room.value_or(size());
  offsets_.resize(sequences + 1, size());
  Slate slate;
  const Segments segments = Segments::FromOffsets(offsets_, Capacity{candidates, sequences}, cpu);

  std::vector<int64_t> offsets(sequences + 1);
  std::ranges::transform(event_offsets, offsets_, offsets.begin(), std::plus());
  std::vector<int32_t> previous(candidates, -1);
  std::vector<int32_t> sources(event_rows + candidates, -1);
  std::vector<int32_t> places(sources.size(), -1);
  std::vector<int32_t> items(sources.size(), -1);
  std::vector<bool> is_target(offsets.back(), true);
  const auto put = [&](int64_t source, int32_t item, int64_t row) {
    sources[row] = static_cast<int32_t>(source);
    places[source] = static_cast<int32_t>(row);
    items[row] = item;
  };
  std::vector<int64_t> counts(sequences);
  // A counting sort. By a position, this has the next free row for its candidates.
  std::vector<int64_t> free;
  for (int64_t b = 0; b < sequences; ++b) {
    const int64_t first = event_offsets[b];
    const int64_t length = event_offsets[b + 1] - first;
    counts[b] = offsets_[b + 1] - offsets_[b];
    free.assign(length + 2, 0);
    free[0] = offsets[b];
    for (const int32_t position : std::span(positions_).subspan(offsets_[b], counts[b])) {
      Require(position >= (at_ends ? length : 0) && position <= length, "SlatePacker",
              "a candidate cannot follow ", position, " of ", length, " rows");
      ++free[position + 1];
    }
    for (int64_t i = 0; i < length; ++i) {
      const int64_t row = free[i] + free[i + 1];
      put(first + i, event_items[first + i], row);
      is_target[row] = false;
      free[i + 1] = row + 1;
    }
    for (int64_t i = offsets_[b]; i < offsets_[b + 1]; ++i) {
      put(event_rows + i, items_[i], free[positions_[i]]++);
      if (positions_[i] > 0) previous[i] = static_cast<int32_t>(first + positions_[i] - 1);
    }
  }

  Events& merged = slate.merged;
  merged.segments = Segments::FromOffsets(offsets, Capacity{std::ssize(sources), sequences}, cpu);
  merged.targets = at_ends ? TargetRows::AtEnds(counts, merged.segments, event_rows)
                           : TargetRows::Of(is_target, merged.segments, event_rows);
  merged.items = Tensor::Of(items, cpu);
  if (events.times.defined()) {
    merged.times = Tensor::Of(MergedTimes(events, offsets, sources, knows_request_), cpu);
    merged.requests = events.requests;
  }
  slate.items = {PaddedTensor(std::move(items_), candidates, -1), segments};
  slate.places = Tensor::Of(places, cpu);
  slate.previous = Tensor::Of(previous, cpu);
  slate.sources = Tensor::Of(sources, cpu);
  return slate;
}

}  // namespace reel
