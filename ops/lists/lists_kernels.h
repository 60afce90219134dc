#pragma once

#include <cmath>

#include "reel/autograd/tape.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Lists whose entries stand for rows of a matrix.
struct RowLists {
  // What the entries of a list of this length are multiplied by.
  template <typename T>
  REEL_HOST_DEVICE T Share(int64_t length) const {
    return power == 0 || length <= 1 ? 1 : std::pow(static_cast<T>(length), static_cast<T>(-power));
  }
  // The row that an entry stands for, or -1 if there is none such among `rows`.
  REEL_HOST_DEVICE int64_t RowOf(int64_t entry, int64_t rows) const {
    if (ids == nullptr) return entry;
    return ids[entry] >= 0 && ids[entry] < rows ? ids[entry] : -1;
  }

  SegmentsView segments;
  // Without them, an entry stands for the row of its own number.
  const int32_t* ids = nullptr;
  double power = 0;
};

// Fills in the Segments of lists that all have one length.
struct EvenLister {
  REEL_HOST_DEVICE void operator()(int64_t entry) const {
    if (entry % length == 0) offsets[entry / length] = entry;
    if (entry < entries) owners[entry] = static_cast<int32_t>(entry / length);
  }

  int64_t length;
  int64_t entries;
  int64_t* offsets;
  int32_t* owners;
};

// to[list] = Σ weights[entry] * from[RowOf(entry)]. The weights may be undefined.
void SumLists(CpuContext& context, const RowLists& lists, const Tensor& from, const Tensor& weights,
              const Gradient::Destination& to);
void SumLists(CudaContext& context, const RowLists& lists, const Tensor& from,
              const Tensor& weights, const Gradient::Destination& to);

// to[entry] = from[list], for lists without ids.
void FillLists(CpuContext& context, const RowLists& lists, const Tensor& from, const Tensor& to);
void FillLists(CudaContext& context, const RowLists& lists, const Tensor& from, const Tensor& to);

// to[id] = Σ weights[entry] * from[list], over the entries with that id.
void ScatterLists(CpuContext& context, const Jagged& ids, const Tensor& from, const Tensor& weights,
                  const Gradient::Destination& to);
void ScatterLists(CudaContext& context, const Jagged& ids, const Tensor& from,
                  const Tensor& weights, const Gradient::Destination& to);

// scores[entry] = states[list] · table[RowOf(entry)].
void ScoreLists(CpuContext& context, const RowLists& lists, const Tensor& states,
                const Tensor& table, const Tensor& scores);
void ScoreLists(CudaContext& context, const RowLists& lists, const Tensor& states,
                const Tensor& table, const Tensor& scores);

void LogSumExpOfLists(CpuContext& context, const Jagged& x, const Tensor& out);
void LogSumExpOfLists(CudaContext& context, const Jagged& x, const Tensor& out);

}  // namespace reel::internal
