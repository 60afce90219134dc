#include "reel/data/slate.h"

#include <algorithm>
#include <numeric>
#include <span>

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
  std::vector<int32_t> rows(candidates, -1);
  std::vector<int32_t> previous(candidates, -1);
  std::vector<int32_t> sources(event_rows + candidates, -1);
  std::vector<int32_t> items(sources.size(), -1);
  std::vector<bool> is_target(offsets.back(), true);
  std::vector<int64_t> counts(sequences);
  // By a position: the next free row for its candidates, and the row of the event before them.
  std::vector<int32_t> free;
  std::vector<int32_t> before;
  for (int64_t b = 0; b < sequences; ++b) {
    const int64_t length = event_offsets[b + 1] - event_offsets[b];
    counts[b] = offsets_[b + 1] - offsets_[b];
    free.assign(length + 2, 0);
    before.assign(length + 1, -1);
    free[0] = static_cast<int32_t>(offsets[b]);
    for (int64_t i = offsets_[b]; i < offsets_[b + 1]; ++i) {
      Require(positions_[i] >= (at_ends ? length : 0) && positions_[i] <= length, "SlatePacker",
              "a candidate cannot follow ", positions_[i], " of ", length, " rows");
      ++free[positions_[i] + 1];
    }
    for (int64_t position = 1; position <= length; ++position) {
      const int32_t row = before[position] = free[position] + free[position - 1];
      free[position] = row + 1;
      sources[row] = static_cast<int32_t>(event_offsets[b] + position - 1);
      items[row] = event_items[sources[row]];
      is_target[row] = false;
    }
    for (int64_t i = offsets_[b]; i < offsets_[b + 1]; ++i) {
      const int32_t row = rows[i] = free[positions_[i]]++;
      previous[i] = before[positions_[i]];
      sources[row] = static_cast<int32_t>(event_rows + i);
      items[row] = items_[i];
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
  slate.positions = PaddedTensor(std::move(positions_), candidates, -1);
  slate.rows = Tensor::Of(rows, cpu);
  slate.previous = Tensor::Of(previous, cpu);
  slate.sources = Tensor::Of(sources, cpu);
  return slate;
}

}  // namespace reel
