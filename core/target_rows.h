#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/core/jagged.h"

namespace reel {

// Divides the rows of each sequence into its history and its targets, such as candidates to be
// ranked. A target reads the history before it and itself, and no other row reads it. So the
// history comes out as if there were no targets, and each target as if it alone came next.
struct TargetRows {
  // On the CPU. `is_target` has a value for each row that is not spare. There is room for `room`
  // rows of history, or else for just those that there are.
  static TargetRows Of(const std::vector<bool>& is_target, const Segments& segments,
                       std::optional<int64_t> room = std::nullopt);
  // The same for so many targets at the end of each sequence, with which attention is faster.
  static TargetRows AtEnds(const std::vector<int64_t>& counts, const Segments& segments,
                           std::optional<int64_t> room = std::nullopt);

  bool defined() const { return bits.defined(); }
  TargetRows To(Device device) const;

  // i64: bit `row % 64` of word `row / 64` is set for a target. Two words of zeros follow.
  Tensor bits;
  // i32 [rows]: how many rows of history the batch has before each row.
  Tensor places;
  // i32: the rows of history, in order, and then -1.
  Tensor history;
  // Only from AtEnds.
  Indices at_ends;
};

template <typename Visit>
void ForEachTensor(const Visit& visit, TargetRows& targets) {
  for (Tensor* tensor : {&targets.bits, &targets.places, &targets.history}) visit(*tensor);
  visit(targets.at_ends);
}

}  // namespace reel
