#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/loss/sampled_kernels.h"

namespace reel::internal {
namespace {

// Turns one row's scores of the candidates into their gradient.
template <typename T>
void WeighCandidates(const LossTerms& terms, const RowJoiner<T>& join, int64_t row, T* scores) {
  const auto scale = static_cast<T>(terms.scale);
#pragma omp simd
  for (int64_t i = 0; i < terms.items; ++i) scores[i] = scale * scores[i] - terms.log_q[i];
  const auto hide = [&](int32_t place) {
    if (terms.IsItem(place)) scores[place] = -kInfinity<T>;
  };
  const RowRange excluded = terms.Excluded(row);
  for (int64_t i = excluded.begin; i < excluded.end; ++i) hide(terms.excluded_ids[i]);
  const RowRange listed = terms.Listed(row);
  for (int64_t i = listed.begin; i < listed.end; ++i) hide(terms.listed_ids[i]);
  std::for_each_n(terms.ids[row], terms.ids.cols, hide);

  const T peak = std::max<T>(Largest(scores, terms.items), RowJoiner<T>::kLowestLogit);
  const T sum = Exponentiate(scores, terms.items, T{1}, peak);
  const T pull = join(row, peak + std::log(sum));
  Rescale(scores, terms.items, sum > 0 ? pull / sum : 0);
}

}  // namespace

void ScoreTargets(CpuContext& context, const SampledTargets& targets) {
  WithFloatType(targets.states.dtype(), [&]<typename T>() {
    const Matrix<const T> states(targets.states);
    const Matrix<const T> table(targets.table);
    const Matrix<T> scores(targets.slopes);
    ParallelFor(context, scores.rows, scores.cols * states.cols, [&](int64_t row) {
      for (int64_t entry = 0; entry < scores.cols; ++entry) {
        const int32_t id = targets.terms.ids[row][entry];
        scores[row][entry] = id < 0 ? 0 : Dot(states[row], table[id], states.cols);
      }
    });
  });
}

void SampledSoftmaxLoss(CpuContext& context, const LossTerms& candidates, const LossTile& tile,
                        const SampledTargets& targets) {
  WithFloatType(tile.scores.dtype(), [&]<typename T>() {
    const Matrix<T> scores(tile.scores);
    const RowJoiner<T> join(targets);
    ParallelFor(context, scores.rows, scores.cols, [&](int64_t row) {
      WeighCandidates(candidates, join, tile.first_row + row, scores[row]);
    });
  });
}

void SpreadSlopes(CpuContext& context, const SampledTargets& targets, const TargetGradients& to) {
  if (to.from_candidates.defined())
    ScaleInto(context, to.from_candidates, to.factor, to.states.tensor, to.states.add);
  WithFloatType(targets.states.dtype(), [&]<typename T>() {
    const Matrix<const T> states(targets.states);
    const Matrix<const T> table(targets.table);
    const Matrix<const T> slopes(targets.slopes);
    const Matrix<T> dstates(to.states.tensor);
    const Matrix<T> entries(to.entries);
    const T factor = *to.factor.data<T>();
    ParallelFor(context, slopes.rows, slopes.cols * states.cols, [&](int64_t row) {
      for (int64_t entry = 0; entry < slopes.cols; ++entry) {
        const int32_t id = targets.terms.ids[row][entry];
        if (id < 0) continue;
        const T slope = factor * slopes[row][entry];
        if (dstates.data != nullptr) AddScaled(table[id], slope, states.cols, dstates[row]);
        if (entries.data == nullptr) continue;
        std::transform(states[row], states[row] + states.cols, entries[row * slopes.cols + entry],
                       [slope](T value) { return slope * value; });
      }
    });
  });
}

}  // namespace reel::internal
