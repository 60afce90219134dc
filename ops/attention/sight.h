// Which rows of a batch attend to which. Every kernel of CausalAttention takes its mask from here.
#pragma once

#include <algorithm>

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// The two parts that a row plays in a pair.
enum Role : bool { kQuery, kKey };

constexpr Role Opposite(Role role) { return role == kQuery ? kKey : kQuery; }

// The rows that one row meets in a role. A target's query also meets its own key, which lies
// beyond them, and no query meets another scattered target's key among them. A spare row meets
// nothing, and has begin = end = row + 1.
template <typename Int>
struct alignas(2 * sizeof(Int)) Reach {
  Int begin;
  Int end;
};

class Sight {
 public:
  // Targets end their sequences, by i64 `num_targets`, or are `scattered`, by the bits of
  // TargetRows. Either or both are undefined.
  Sight(const Segments& segments, const Tensor& num_targets, const Tensor& scattered)
      : segments_(segments),
        num_targets_(num_targets.data<int64_t>()),
        scattered_(scattered.data<int64_t>()) {}

  REEL_HOST_DEVICE const SegmentsView& segments() const { return segments_; }

  REEL_HOST_DEVICE bool has_targets() const { return num_targets_ != nullptr; }
  REEL_HOST_DEVICE bool has_scattered() const { return scattered_ != nullptr; }
  // For a kernel that is compiled to do without.
  REEL_HOST_DEVICE Sight WithoutTargets() const {
    Sight plain = *this;
    plain.num_targets_ = plain.scattered_ = nullptr;
    return plain;
  }

  // A bit for each of 64 rows from `first` on, which is set for a scattered target.
  REEL_HOST_DEVICE uint64_t ScatteredFrom(int64_t first) const {
    if (!has_scattered()) return 0;
    const auto word = [&](int i) { return static_cast<uint64_t>(scattered_[first / 64 + i]); };
    const int64_t shift = first % 64;
    return shift == 0 ? word(0) : word(0) >> shift | word(1) << (64 - shift);
  }
  REEL_HOST_DEVICE bool IsScattered(int64_t row) const {
    return has_scattered() && (scattered_[row / 64] >> (row % 64) & 1) != 0;
  }

  // Where the history ends in the sequence of `row`. For a spare row that is the row itself.
  REEL_HOST_DEVICE int64_t FirstTarget(int64_t row) const {
    return segments_.Owner(row) < 0 ? row : FirstTarget(row, SequenceOf(row));
  }

  // The same for a live row whose sequence is known. It lies in that, whatever the counts hold.
  REEL_HOST_DEVICE int64_t FirstTarget(int64_t row, RowRange sequence) const {
    if (!has_targets()) return sequence.end;
    return sequence.end -
           std::clamp<int64_t>(num_targets_[segments_.Owner(row)], 0, sequence.size());
  }

  // `sequence` is that of the row, and empty for a spare one.
  template <typename Int>
  REEL_HOST_DEVICE Reach<Int> Of(Role role, Int row, RowRange sequence) const {
    if (sequence.size() == 0) return {row + 1, row + 1};
    const auto first_target = static_cast<Int>(FirstTarget(row, sequence));
    if (role == kQuery) return {static_cast<Int>(sequence.begin), std::min(row + 1, first_target)};
    return {row,
            row < first_target && !IsScattered(row) ? static_cast<Int>(sequence.end) : row + 1};
  }

  // Calls `visit(other)` for each row that `row` meets, in order.
  template <typename Visit>
  REEL_HOST_DEVICE void ForEachMet(Role role, int64_t row, const Visit& visit) const {
    const auto [begin, end] = Of(role, row, SequenceOf(row));
    for (int64_t other = begin; other < end; ++other) {
      if (role == kKey || other == row || !IsScattered(other)) visit(other);
    }
    if (end <= row) visit(row);
  }

 private:
  REEL_HOST_DEVICE RowRange SequenceOf(int64_t row) const {
    const int32_t owner = segments_.Owner(row);
    return owner < 0 ? RowRange{0, 0} : segments_.Sequence(owner);
  }

  SegmentsView segments_;
  const int64_t* num_targets_;
  const int64_t* scattered_;
};

}  // namespace reel::internal
