// Ops between a table and some of its rows. Their `ids` are i32 or i64, with one for each row.
#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"

namespace reel {

// out[i] = scale * table[ids[i]]. A negative id gives a row of zeros. The
// table's gradient is summed in f32 and in a fixed order. An f32 table gives rows in the context's
// precision.
Tensor GatherRows(const Tensor& table, const Tensor& ids, double scale = 1);

// The same for a table of i32 or f32 that takes no gradient, and whose dtype the result keeps. A
// negative id gives a row of -1 in i32, so that ids can be looked up in turn.
Tensor CopyRows(const Tensor& table, const Tensor& ids);

// out[i] = x[from[i]], in x's dtype, where no row of x comes up twice. `to` says the same the other
// way round: the place of each row of x in `out`. Both are i32, and a negative value stands for
// none. With those the backward pass is a lookup too, and needs no sort.
Tensor MoveRows(const Tensor& x, const Tensor& from, const Tensor& to);

// The transpose of GatherRows: [count, dim], where out[id] is the sum of the rows that have that
// id. A row with a negative id goes nowhere. Sums are f32 or better, and their order is fixed.
Tensor ScatterAdd(const Tensor& rows, const Tensor& ids, int64_t count);

// table[ids[i]] = rows[i], in place and so without a gradient. A negative id is passed over, and no
// other may come up twice.
void SetRows(const Tensor& table, const Tensor& ids, const Tensor& rows);

// The last row of each sequence, [sequences, dim]. An empty sequence gives zeros.
Tensor LastRows(const Jagged& x);

struct EmbeddingOptions {
  int64_t count = 0;
  int64_t dim = 0;
  // Multiplies the rows that are looked up.
  double scale = 1;
  // Of the table's normal initial values.
  double deviation = 0.02;
};

class Embedding : public Module {
 public:
  explicit Embedding(const EmbeddingOptions& options);

  Tensor operator()(const Tensor& ids) const { return GatherRows(table_, ids, scale_); }
  Jagged operator()(const Jagged& ids) const { return ids.With((*this)(ids.values())); }

  const Tensor& table() const { return table_; }

 private:
  void Declare(Members& members) override { members.AddTable("table", table_); }

  double scale_;
  Tensor table_;
};

}  // namespace reel
