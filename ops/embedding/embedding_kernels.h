#pragma once

#include <string_view>

#include "reel/core/internal/segments_view.h"

namespace reel::internal {

// Row i of a lookup is table[ids[i]], or zeros if the table has no such row.
struct Lookup {
  Tensor table;
  Tensor ids;
};

// x + scale * (first + second), where `x` and `second` may be undefined.
struct LookupSum {
  Tensor x;
  double scale = 1;
  Lookup first;
  Lookup second;
};

// The differentiable op behind every embedding. `op` has checked the arguments.
Tensor AddLookups(std::string_view op, const LookupSum& sum);

void Gather(CpuContext& context, const LookupSum& sum, const Tensor& out);
void Gather(CudaContext& context, const LookupSum& sum, const Tensor& out);

// target.table[target.ids[i]] += scale * rows[i].
void ScatterAdd(CpuContext& context, const Tensor& rows, double scale, const Lookup& target);
void ScatterAdd(CudaContext& context, const Tensor& rows, double scale, const Lookup& target);

// Writes the index of one sequence's last row.
struct LastRowFinder {
  REEL_HOST_DEVICE void operator()(int64_t sequence) const {
    const RowRange rows = segments.Sequence(sequence);
    ids[sequence] = rows.size() > 0 ? static_cast<int32_t>(rows.end - 1) : -1;
  }

  SegmentsView segments;
  int32_t* ids;
};

void FindLastRows(CpuContext& context, const LastRowFinder& finder);
void FindLastRows(CudaContext& context, const LastRowFinder& finder);

}  // namespace reel::internal
