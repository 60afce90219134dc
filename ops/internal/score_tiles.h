#pragma once

#include <string_view>

#include "reel/core/internal/kernel.h"
#include "reel/core/tensor.h"

namespace reel::internal {

void RequireScorable(std::string_view op, const Tensor& states, const Tensor& table);

// The table in `dtype`, on a GPU followed by rows of zeros up to a count that suits tensor cores.
int64_t PaddedRows(const Tensor& table);
Tensor PaddedTable(const Tensor& table, DType dtype);

// The product of states [rows, dim] and a table [items, dim], a bounded tile of rows at a time. It
// lets the loss and ranking see every score without holding them all.
class ScoreTiles {
 public:
  // With `pad`, the table is a PaddedTable.
  ScoreTiles(const Tensor& states, const Tensor& table, bool pad = true);

  // In the states' dtype.
  const Tensor& table() const { return table_; }

  // Calls `visit(rows, scores)` for each tile. `scores` is f32 or f64, with a column for each row
  // of table(), and `visit` may overwrite it.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    for (int64_t begin = 0; begin < states_.rows(); begin += tile_rows_) {
      const RowRange rows = {begin, std::min(begin + tile_rows_, states_.rows())};
      visit(rows, Score(rows));
    }
  }

 private:
  Tensor Score(RowRange rows) const;

  Tensor states_;
  Tensor table_;
  int64_t tile_rows_;
};

}  // namespace reel::internal
