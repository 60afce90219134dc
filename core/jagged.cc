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
  segments.offsets_ = Tensor::Empty({room.sequences + 1}, DType::kI64, Device::Cpu());
  segments.owners_ = Tensor::Empty({room.rows}, DType::kI32, Device::Cpu());
  const std::span offsets = segments.offsets_.span<int64_t>();
  const std::span owners = segments.owners_.span<int32_t>();
  int64_t row = 0;
  for (int32_t sequence = 0; sequence < used.sequences; ++sequence) {
    offsets[sequence] = row;
    std::ranges::fill(owners.subspan(row, lengths[sequence]), sequence);
    row += lengths[sequence];
  }
  std::ranges::fill(offsets.subspan(used.sequences), row);
  std::ranges::fill(owners.subspan(row), -1);
  return segments.To(device);
}

Segments Segments::To(Device device) const {
  Segments moved;
  moved.offsets_ = offsets_.To(device);
  moved.owners_ = owners_.To(device);
  return moved;
}

void Segments::CollectTensors(std::vector<Tensor*>& tensors) {
  tensors.insert(tensors.end(), {&offsets_, &owners_});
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

void Jagged::CollectTensors(std::vector<Tensor*>& tensors) {
  tensors.push_back(&values_);
  segments_.CollectTensors(tensors);
}

}  // namespace reel
