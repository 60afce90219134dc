#include "reel/core/target_rows.h"

#include <algorithm>

#include "reel/core/error.h"

namespace reel {

TargetRows TargetRows::Of(const std::vector<bool>& is_target, const Segments& segments,
                          std::optional<int64_t> room) {
  const std::span offsets = segments.known_offsets();
  Require(!offsets.empty() && offsets.back() == std::ssize(is_target), "TargetRows",
          "it needs sequences that the host knows, and a value for each of their rows, got ",
          is_target.size());
  std::vector<int64_t> bits(segments.rows() / 64 + 2);
  std::vector<int32_t> places(segments.rows());
  std::vector<int32_t> history;
  for (int32_t row = 0; row < std::ssize(places); ++row) {
    places[row] = static_cast<int32_t>(history.size());
    if (row >= offsets.back()) continue;
    if (is_target[row]) {
      bits[row / 64] |= int64_t{1} << (row % 64);
    } else {
      history.push_back(row);
    }
  }
  const int64_t size = room.value_or(std::ssize(history));
  Require(std::ssize(history) <= size, "TargetRows", history.size(), " rows of history exceed ",
          size);
  history.resize(size, -1);
  const Device cpu = Device::Cpu();
  return {.bits = Tensor::Of(bits, cpu),
          .places = Tensor::Of(places, cpu),
          .history = Tensor::Of(history, cpu)};
}

TargetRows TargetRows::AtEnds(const std::vector<int64_t>& counts, const Segments& segments,
                              std::optional<int64_t> room) {
  const std::span offsets = segments.known_offsets();
  Require(offsets.size() == counts.size() + 1, "TargetRows", counts.size(),
          " counts do not match the sequences that the host knows");
  std::vector<bool> is_target(offsets.back());
  for (size_t b = 0; b < counts.size(); ++b) {
    Require(counts[b] >= 0 && counts[b] <= offsets[b + 1] - offsets[b], "TargetRows", counts[b],
            " targets do not fit sequence ", b);
    std::fill_n(is_target.begin() + (offsets[b + 1] - counts[b]), counts[b], true);
  }
  TargetRows targets = Of(is_target, segments, room);
  targets.at_ends = Indices::Of(counts, Device::Cpu());
  return targets;
}

TargetRows TargetRows::To(Device device) const {
  return {.bits = bits.To(device),
          .places = places.To(device),
          .history = history.To(device),
          .at_ends = at_ends.defined() ? at_ends.To(device) : Indices()};
}

}  // namespace reel
