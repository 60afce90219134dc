// Ops between a matrix and a list for each of its rows, such as the items of a visit. The lists are
// the sequences of a Jagged. Sums are f32 or better, and their order is fixed.
#pragma once

#include "reel/core/jagged.h"

namespace reel {

// The sum of each sequence's rows over its length to the `power`, [sequences, cols]. So 1 gives the
// mean. An empty sequence gives zeros.
Tensor SumEach(const Jagged& x, double power = 0);

// Each of `rows` [sequences, cols], as often as its sequence is long. Spare rows are zeros.
Tensor RepeatEach(const Tensor& rows, const Segments& segments);

// out[i] = Σ_j weights[i, j] * table[ids[i, j]], in the table's dtype: a bag of embeddings. The
// `ids` [rows, count] are i32 or i64, and a negative one is unused. The weights take no gradient.
Tensor GatherSums(const Tensor& table, const Tensor& ids, const Tensor& weights);

// log Σ exp over each sequence of x [rows, 1], which is f32 or f64. An empty sequence gives zero.
Tensor LogSumExpEach(const Jagged& x);

// states[i] · table[j] for each i32 id j in sequence i, as [ids, 1] in f32 or f64. A negative id or
// a spare row gives zero.
Tensor ScoreEach(const Tensor& states, const Tensor& table, const Jagged& ids);
// The same for i32 or i64 `ids` [rows, count], as [rows, count].
Tensor ScoreEach(const Tensor& states, const Tensor& table, const Tensor& ids);

}  // namespace reel
