// A thread has one pack of a result, and walks the list that sums to it, with several loads in
// flight. Bound by the latency of gathering rows from L2.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/lists/lists_kernels.h"

namespace reel::internal {
namespace {

// A row of a matrix, or -1, and its weight.
struct ListTerm {
  int64_t row;
  float weight;
};

// Sums a pack of the rows that `term_of(i)` names, for i in [0, count).
template <typename TermOf>
__device__ Pack SumOfTerms(const FloatMatrix& from, int64_t col, int64_t count,
                           const TermOf& term_of) {
  constexpr int kAtOnce = 4;
  Pack sum = {};
  const auto load = [&](int i) {
    const ListTerm term = term_of(i);
    return term.row >= 0 ? from.Load(term.row, col) * term.weight : Pack();
  };
  ForEachLoaded<kAtOnce>(0, static_cast<int>(count), load,
                         [&](int /*i*/, const Pack& pack) { sum += pack; });
  return sum;
}

struct ListSummer {
  __device__ void operator()(int64_t list, int64_t col) const {
    const RowRange entries = lists.segments.Sequence(list);
    const Pack sum = SumOfTerms(from, col, entries.size(), [&](int i) {
      const int64_t entry = entries.begin + i;
      return ListTerm{lists.RowOf(entry, from.rows), weights != nullptr ? weights[entry] : 1};
    });
    to.StoreOrAdd(list, col, sum * lists.Share<float>(entries.size()), add);
  }

  RowLists lists;
  FloatMatrix from;
  const float* weights;
  FloatMatrix to;
  bool add;
};

struct ListScatterer {
  __device__ void operator()(int64_t id, int64_t col) const {
    const int32_t first = starts[id];
    const Pack sum = SumOfTerms(from, col, starts[id + 1] - first, [&](int i) {
      const int32_t entry = entries[first + i];
      return ListTerm{segments.Owner(entry), weights[entry]};
    });
    to.StoreOrAdd(id, col, sum, add);
  }

  SegmentsView segments;
  // As in SortedRows.
  const int32_t* entries;
  const int32_t* starts;
  FloatMatrix from;
  const float* weights;
  FloatMatrix to;
  bool add;
};

struct ListScorer {
  __device__ void operator()(int64_t entry, RowLanes lanes) const {
    const int32_t list = lists.segments.Owner(entry);
    const int64_t row = lists.RowOf(entry, table.rows);
    float score = 0;
    lanes.ForEachPack(list >= 0 && row >= 0 ? states.cols : 0, [&](int64_t col) {
      score += states.Load(list, col).Dot(table.Load(row, col));
    });
    score = lanes.Sum(score);
    if (threadIdx.x == 0) scores[entry] = score;
  }

  RowLists lists;
  FloatMatrix states;
  FloatMatrix table;
  float* scores;
};

// A warp has a list.
struct ListNormaliser {
  __device__ void operator()(int64_t list, RowLanes lanes) const {
    const RowRange entries = segments.Sequence(list);
    float peak = -kInfinity<float>;
    for (int64_t i = entries.begin + threadIdx.x; i < entries.end; i += kWarpSize)
      peak = fmaxf(peak, values[i]);
    peak = LaneReduce(peak, Maximum(), kWarpSize, kWholeWarp);
    float sum = 0;
    for (int64_t i = entries.begin + threadIdx.x; i < entries.end; i += kWarpSize)
      sum += Exp(values[i] - peak);
    sum = lanes.Sum(sum);
    if (threadIdx.x == 0) out[list] = entries.size() > 0 ? peak + logf(sum) : 0;
  }

  SegmentsView segments;
  const float* values;
  float* out;
};

}  // namespace

void SumLists(CudaContext& context, const RowLists& lists, const Tensor& from,
              const Tensor& weights, const Gradient::Destination& to) {
  ForEachPack(
      context, Extent(to.tensor),
      ListSummer{lists, FloatMatrix(from), weights.data<float>(), FloatMatrix(to.tensor), to.add});
}

void FillLists(CudaContext& context, const RowLists& lists, const Tensor& from, const Tensor& to) {
  const FloatMatrix in(from);
  const FloatMatrix out(to);
  ForEachPack(context, out, [=] __device__(int64_t entry, int64_t col) {
    const int32_t list = lists.segments.Owner(entry);
    out.Store(entry, col,
              list < 0
                  ? Pack()
                  : in.Load(list, col) * lists.Share<float>(lists.segments.Sequence(list).size()));
  });
}

void ScatterLists(CudaContext& context, const Jagged& ids, const Tensor& from,
                  const Tensor& weights, const Gradient::Destination& to) {
  if (ids.values().size() == 0) {
    if (!to.add) to.tensor.SetZero();
    return;
  }
  const ScatterTarget target = {ids.values(), to};
  const SortedRows sorted = SortRows(context, target);
  ForEachPack(context, Extent(to.tensor),
              ListScatterer{SegmentsView(ids.segments()), sorted.rows.data<int32_t>(),
                            sorted.starts.data<int32_t>(), FloatMatrix(from), weights.data<float>(),
                            FloatMatrix(to.tensor), to.add});
}

void ScoreLists(CudaContext& context, const RowLists& lists, const Tensor& states,
                const Tensor& table, const Tensor& scores) {
  ForEachRow(context, scores.rows(), states.cols(),
             ListScorer{lists, FloatMatrix(states), FloatMatrix(table), scores.data<float>()});
}

void LogSumExpOfLists(CudaContext& context, const Jagged& x, const Tensor& out) {
  ForEachRowWith(
      context, out.rows(), kWarpSize,
      ListNormaliser{SegmentsView(x.segments()), x.values().data<float>(), out.data<float>()});
}

template void ForEachIndex(CudaContext&, int64_t, const EvenLister&);

}  // namespace reel::internal
