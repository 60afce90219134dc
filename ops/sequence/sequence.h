// Ops along the rows of each sequence.
#pragma once

#include "reel/core/jagged.h"

namespace reel {

// The latest state of each stream, which carries a scan from one call to the next. It takes no
// gradient.
struct ScanCache {
  // [slots, dim] in f32, or in f64 beside such rows. It need not be initialised.
  Tensor states;
  // For each sequence: its slot, and how many rows came before it. One that starts at 0 begins
  // anew.
  Indices slots;
  Indices starts;
  // Read the cache, but leave it untouched.
  bool provisional = false;
};

// The linear recurrence
//
//   h[i] = gates[i] * h[i - 1] + inputs[i]
//
// element by element, where h is zero before the start of each sequence. Both are [rows, dim]. The
// state is f32 or better, and the result has the dtype of `inputs`. Spare rows are zeros.
Jagged GatedScan(const Jagged& gates, const Jagged& inputs, const ScanCache& cache = {});

// [rows, 1]: how many rows of its sequence come before each row, plus that sequence's `starts` if
// there are any. A spare row has -1. It is f32, or f64 for such an x.
Jagged RowPositions(const Jagged& x, const Indices& starts = {});
// The same as i32 [rows], for looking up a table.
Tensor RowPositionIds(const Segments& segments, const Indices& starts = {});

// The mean of the rows that are not spare, [1, cols], in f32 or f64. Without any it is zero.
Tensor MeanOfLiveRows(const Jagged& x);

}  // namespace reel
