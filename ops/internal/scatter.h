// The backward pass of every lookup: rows are summed into the rows of a table that they came from.
// Sums are f32 or better whatever the dtypes, and their order is fixed.
#pragma once

#include <limits>
#include <span>
#include <string_view>

#include "reel/autograd/tape.h"
#include "reel/core/error.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

inline void RequireScatterable(std::string_view op, int64_t rows, const Tensor& table) {
  constexpr int64_t kMostRows = std::numeric_limits<int32_t>::max() - 1;
  Require(rows <= kMostRows && table.rows() <= kMostRows, op, "looking up ", rows, " rows in ",
          table, " needs more than 32-bit ids");
}

struct ScatterTarget {
  // i32, one for each row. A row whose id is outside the table goes nowhere.
  Tensor ids;
  Gradient::Destination table;
};

// For each target, table[id] = scale * Σ rows[i] over the i with ids[i] == id. On a GPU two targets
// share one pass over the rows, which is quickest if their ids rise together.
void ScatterRows(CpuContext& context, const Tensor& rows, double scale,
                 std::span<const ScatterTarget> targets);
void ScatterRows(CudaContext& context, const Tensor& rows, double scale,
                 std::span<const ScatterTarget> targets);

// On a GPU the first step is a stable sort, unless rows and ids are few.
struct SortedRows {
  // Uninitialised, for the rows of `like`.
  SortedRows(const Tensor& like, int64_t table_rows)
      : rows(like.EmptyLike({like.rows()}, DType::kI32)),
        ids(rows.EmptyLike()),
        starts(like.EmptyLike({table_rows + 1}, DType::kI32)) {}

  // Row numbers in order of their ids, and those ids. Rows that go nowhere come last, under the id
  // `table_rows`.
  Tensor rows;
  Tensor ids;
  // Where each id begins in that order.
  Tensor starts;
};

SortedRows SortRows(CudaContext& context, const ScatterTarget& target);

// ScatterRows for a caller who already has the `order` of the first target.
void ScatterSortedRows(CudaContext& context, const Tensor& rows, double scale,
                       std::span<const ScatterTarget> targets, const SortedRows& order);

}  // namespace reel::internal
