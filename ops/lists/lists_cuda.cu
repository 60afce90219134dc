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
__device__ Pack SumOfTerms(const FloatMatrix& from, int64_t col, int count, const TermOf& term_of) {
  constexpr int kAtOnce = 4;
  using Floats = Vector<float, Pack::kSize>;
  Pack sum = {};
  const float* floats = from.FloatsAt(col);
  if (floats == nullptr) {
    const auto load = [&](int i) {
      const ListTerm term = term_of(i);
      return term.row >= 0 ? from.Load(term.row, col) * term.weight : Pack();
    };
    ForEachLoaded<kAtOnce>(0, count, load, [&](int /*i*/, const Pack& pack) { sum += pack; });
    return sum;
  }
  // No branch on the dtype stands between these loads, so none waits for another.
#pragma unroll 1
  for (int first = 0; first < count; first += kAtOnce) {
    ListTerm terms[kAtOnce];
    Floats loaded[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      terms[i] = term_of(std::min(first + i, count - 1));
      if (first + i >= count) terms[i].row = -1;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (terms[i].row >= 0) loaded[i] = Floats::Load(floats + terms[i].row * from.stride);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (terms[i].row >= 0) sum += Pack::Of(loaded[i]) * terms[i].weight;
    }
  }
  return sum;
}

struct ListSummer {
  __device__ void operator()(int64_t list, int64_t col) const {
    const RowRange entries = lists.segments.Sequence(list);
    const Pack sum = SumOfTerms(from, col, static_cast<int>(entries.size()), [&](int i) {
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

// The entries in order of their ids. One id may have thousands, which are too many for a thread. So
// each aligned chunk that has a single id is first summed to a piece.
struct SortedEntries {
  static constexpr int kChunk = 32;

  __device__ Pack Sum(int begin, int end, int64_t col) const {
    return SumOfTerms(from, col, end - begin, [&](int i) {
      const int32_t entry = entries[begin + i];
      return ListTerm{segments.Owner(entry), weights[entry]};
    });
  }

  SegmentsView segments;
  // As in SortedRows.
  const int32_t* entries;
  const int32_t* ids;
  const int32_t* starts;
  FloatMatrix from;
  const float* weights;
  FloatMatrix pieces;
  FloatMatrix to;
};

struct ChunkSummer : SortedEntries {
  __device__ void operator()(int64_t chunk, int64_t col) const {
    const int first = static_cast<int>(chunk) * kChunk;
    if (ids[first] < to.rows && ids[first] == ids[first + kChunk - 1])
      pieces.Store(chunk, col, Sum(first, first + kChunk, col));
  }
};

struct ListScatterer : SortedEntries {
  __device__ void operator()(int64_t id, int64_t col) const {
    const int begin = starts[id];
    const int end = starts[id + 1];
    const int first_chunk = CeilDiv(begin, kChunk);
    const int chunks = std::max(end / kChunk - first_chunk, 0);
    Pack sum = Sum(begin, chunks > 0 ? first_chunk * kChunk : end, col);
    if (chunks > 0) {
      sum += SumOfTerms(pieces, col, chunks, [&](int i) { return ListTerm{first_chunk + i, 1}; });
      sum += Sum((first_chunk + chunks) * kChunk, end, col);
    }
    to.StoreOrAdd(id, col, sum, add);
  }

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
  const Tensor pieces =
      from.EmptyLike({ids.values().size() / SortedEntries::kChunk, from.cols()}, DType::kF32);
  const SortedEntries entries = {.segments = SegmentsView(ids.segments()),
                                 .entries = sorted.rows.data<int32_t>(),
                                 .ids = sorted.ids.data<int32_t>(),
                                 .starts = sorted.starts.data<int32_t>(),
                                 .from = FloatMatrix(from),
                                 .weights = weights.data<float>(),
                                 .pieces = FloatMatrix(pieces),
                                 .to = FloatMatrix(to.tensor)};
  ForEachPack(context, Extent(pieces), ChunkSummer{entries});
  ForEachPack(context, Extent(to.tensor), ListScatterer{entries, to.add});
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
