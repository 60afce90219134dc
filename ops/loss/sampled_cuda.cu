// The targets of a sampled softmax, and its candidates where they come in tiles. A thread has one
// pack of a row, and reads that of each of the row's targets. Bound by gathering those from L2.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/loss/sampled_kernels.h"

namespace reel::internal {
namespace {

constexpr int kEntriesAtOnce = 4;

struct TargetVectors {
  explicit TargetVectors(const SampledTargets& targets)
      : terms(targets.terms),
        states(targets.states),
        table(targets.table),
        slopes(targets.slopes) {}

  // Calls `use(entry, pack)` for each entry of a row, with zeros for an unused one.
  template <typename Use>
  __device__ void ForEach(int64_t row, int64_t col, const Use& use) const {
    const auto load = [&](int entry) {
      const int32_t id = terms.ids[row][entry];
      return terms.IsItem(id) ? table.Load(id, col) : Pack();
    };
    ForEachLoaded<kEntriesAtOnce>(0, static_cast<int>(slopes.cols), load, use);
  }

  LossTerms terms;
  FloatMatrix states;
  FloatMatrix table;
  Matrix<float> slopes;
};

struct TargetScorer : TargetVectors {
  __device__ void operator()(int64_t row, RowLanes lanes) const {
    // All lanes take as many turns, and past the row's end they read zeros.
    for (int64_t first = 0; first < states.cols; first += blockDim.x * Pack::kSize) {
      const int64_t col = first + RowLanes::first_col();
      const Pack state = states.Load(row, col);
      ForEach(row, col, [&](int entry, const Pack& vector) {
        const float score = lanes.Sum(state.Dot(vector));
        if (threadIdx.x == 0) slopes[row][entry] = first == 0 ? score : slopes[row][entry] + score;
      });
    }
  }
};

struct SlopeSpreader : TargetVectors {
  __device__ void operator()(int64_t row, int64_t col) const {
    const Pack state = states.Load(row, col) * *factor;
    Pack sum = from_candidates ? from_candidates.Load(row, col) : Pack();
    ForEach(row, col, [&](int entry, const Pack& vector) {
      const float slope = slopes[row][entry];
      sum += vector * slope;
      if (entries) entries.Store(row * slopes.cols + entry, col, state * slope);
    });
    if (from_candidates) dstates.StoreOrAdd(row, col, sum * *factor, add);
  }

  const float* factor;
  FloatMatrix from_candidates;
  FloatMatrix dstates;
  bool add;
  FloatMatrix entries;
};

// A block turns one row's scores of the candidates into their gradient.
struct CandidateWeigher {
  __device__ void operator()() const {
    const int64_t row = first_row + blockIdx.x;
    float* mine = scores[blockIdx.x];
    const auto share = [](int64_t begin, int64_t end, const auto& visit) {
      for (int64_t i = begin + threadIdx.x; i < end; i += kBlockThreads) visit(i);
    };
    const auto hide = [&](int32_t place) {
      if (terms.IsItem(place)) mine[place] = -kInfinity<float>;
    };
    const RowRange excluded = terms.Excluded(row);
    share(excluded.begin, excluded.end, [&](int64_t i) { hide(terms.excluded_ids[i]); });
    const RowRange listed = terms.Listed(row);
    share(listed.begin, listed.end, [&](int64_t i) { hide(terms.listed_ids[i]); });
    share(0, terms.ids.cols, [&](int64_t entry) { hide(terms.ids[row][entry]); });
    __syncthreads();

    const auto scale = static_cast<float>(terms.scale);
    const auto logit = [&](int64_t i) { return scale * mine[i] - terms.log_q[i]; };
    float peak = RowJoiner<float>::kLowestLogit;
    share(0, terms.items, [&](int64_t i) { peak = fmaxf(peak, logit(i)); });
    peak = BlockReduce(peak, Maximum());
    float sum = 0;
    share(0, terms.items, [&](int64_t i) { sum += Exp(logit(i) - peak); });
    sum = BlockReduce(sum, Plus());
    const float pull = BlockReduce(threadIdx.x == 0 ? join(row, peak + logf(sum)) : 0, Plus());
    const float factor = sum > 0 ? pull / sum : 0;
    share(0, terms.items,
          [&](int64_t i) { dscores.StoreOne(blockIdx.x, i, factor * Exp(logit(i) - peak)); });
  }

  LossTerms terms;
  RowJoiner<float> join;
  int64_t first_row;
  Matrix<float> scores;
  FloatMatrix dscores;
};

}  // namespace

template void ForEachIndex(CudaContext&, int64_t, const CandidateLister&);

void ScoreTargets(CudaContext& context, const SampledTargets& targets) {
  ForEachRow(context, targets.states.rows(), targets.states.cols(),
             TargetScorer{TargetVectors(targets)});
}

void SampledSoftmaxLoss(CudaContext& context, const LossTerms& candidates, const LossTile& tile,
                        const SampledTargets& targets) {
  ForEachBlock(context, {.x = tile.scores.rows()},
               CandidateWeigher{candidates, RowJoiner<float>(targets), tile.first_row,
                                Matrix<float>(tile.scores), FloatMatrix(tile.dscores)});
}

void SpreadSlopes(CudaContext& context, const SampledTargets& targets, const TargetGradients& to) {
  ForEachPack(context, Extent(targets.states),
              SlopeSpreader{TargetVectors(targets), to.factor.data<float>(),
                            FloatMatrix(to.from_candidates), FloatMatrix(to.states.tensor),
                            to.states.add, FloatMatrix(to.entries)});
}

}  // namespace reel::internal
