#include "reel/core/jagged.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "reel/core/error.h"

namespace reel {

Segments Segments::FromLengths(const std::vector<int64_t>& lengths,
                               std::optional<Capacity> capacity, Device device) {
  Capacity used = {.sequences = std::ssize(lengths)};
  for (const int64_t length : lengths) {
    Require(length >= 0, "Segments", "a sequence cannot have length ", length);
    used.rows += length;
  }
  const Capacity room = capacity.value_or(used);
  Require(used.rows <= room.rows && used.sequences <= room.sequences, "Segments", used.rows,
          " rows in ", used.sequences, " sequences exceed the capacity of ", room.rows, " in ",
          room.sequences);
  Require(room.sequences <= std::numeric_limits<int32_t>::max(), "Segments", room.sequences,
          " sequences are too many");

  Segments segments;
  segments.owners_ = Tensor::Empty({room.rows}, DType::kI32, Device::Cpu());
  std::vector<int64_t> offsets(room.sequences + 1, used.rows);
  const std::span owners = segments.owners_.span<int32_t>();
  int64_t row = 0;
  for (int32_t sequence = 0; sequence < used.sequences; ++sequence) {
    offsets[sequence] = row;
    std::ranges::fill(owners.subspan(row, lengths[sequence]), sequence);
    row += lengths[sequence];
  }
  segments.offsets_ = Indices::Of(offsets, Device::Cpu());
  std::ranges::fill(owners.subspan(row), -1);
  return segments.To(device);
}

Segments Segments::FromOffsets(const std::vector<int64_t>& offsets,
                               std::optional<Capacity> capacity, Device device) {
  Require(!offsets.empty() && offsets.front() == 0, "Segments", "offsets must start at 0");
  std::vector<int64_t> lengths(offsets.size() - 1);
  for (size_t i = 0; i < lengths.size(); ++i) {
    Require(offsets[i] <= offsets[i + 1], "Segments", "offsets fall from ", offsets[i], " to ",
            offsets[i + 1], " at index ", i + 1);
    lengths[i] = offsets[i + 1] - offsets[i];
  }
  return FromLengths(lengths, capacity, device);
}

Segments Segments::To(Device device) const {
  Segments moved;
  moved.offsets_ = offsets_.To(device);
  moved.owners_ = owners_.To(device);
  return moved;
}

void Segments::RequireSame(std::string_view op, const Segments& other) const {
  Require(defined() && other.defined(), op, "an operand has no sequences");
  if (offsets().storage() == other.offsets().storage()) return;
  Require(!known_offsets().empty() && rows() == other.rows() &&
              std::ranges::equal(known_offsets(), other.known_offsets()),
          op, "the operands are not the same sequences: one has ", sequences(), " in ", rows(),
          " rows, and the other has ", other.sequences(), " in ", other.rows(),
          " with other offsets. To combine them row by row all the same, pass the values() of one");
}

Jagged::Jagged(Tensor values, Segments segments)
    : values_(std::move(values)), segments_(std::move(segments)) {
  Require(segments_.defined(), "Jagged", "the segments are undefined");
  Require(values_.defined() && values_.rank() > 0 && values_.rows() == segments_.rows() &&
              values_.device() == segments_.device(),
          "Jagged", values_, " does not match segments of ", segments_.rows(), " rows on ",
          segments_.device());
}

Jagged Jagged::With(Tensor values) const { return {std::move(values), segments_}; }

Jagged Jagged::To(Device device) const {
  return defined() ? Jagged(values_.To(device), segments_.To(device)) : Jagged();
}

Jagged Jagged::Part(int64_t part, int64_t count) const {
  Require(values_.cols() % count == 0, "Split", values_, " has no ", count, " equal parts");
  const int64_t width = values_.cols() / count;
  return With(values_.Columns(part * width, (part + 1) * width));
}

}  // namespace reel
