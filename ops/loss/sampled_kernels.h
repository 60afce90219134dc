// A sampled softmax has two parts. Each row scores its own few targets, and all rows score the
// candidates as the full softmax does the items. They meet in a row's normaliser.
#pragma once

#include <cmath>

#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

// Lists the candidates that count, and pads them. Any other gets the id -1 and an infinite log_q.
struct CandidateLister {
  REEL_HOST_DEVICE void operator()(int64_t place) const {
    const int32_t id = place < count ? given_ids[place] : -1;
    const bool counts = id >= 0 && id < items && index[id] == place;
    ids[place] = counts ? id : -1;
    log_q[place] = counts ? given_log_q[place] : kInfinity<float>;
  }

  int64_t count;
  const int32_t* given_ids;
  const float* given_log_q;
  int64_t items;
  const int32_t* index;
  int32_t* ids;
  float* log_q;
};

// The part of the targets. Its ids are rows of the whole table.
struct SampledTargets {
  LossTerms terms;
  Tensor states;
  Tensor table;
  // [rows, entries]: first the targets' scores, and later the loss's gradient by them.
  Tensor slopes;
  // [rows, 1].
  Tensor losses;
};

// Joins the two parts of a row.
template <typename T>
class RowJoiner {
 public:
  explicit RowJoiner(const SampledTargets& targets)
      : terms_(targets.terms), slopes_(targets.slopes), losses_(targets.losses.data<T>()) {}

  // Takes the log of the candidates' share of the normaliser. Writes the row's loss and slopes, and
  // returns the sum of the loss's gradients by the candidates' scores.
  REEL_HOST_DEVICE T operator()(int64_t row, T log_rest) const {
    const auto scale = static_cast<T>(terms_.scale);
    const auto entries = static_cast<int>(slopes_.cols);
    const int32_t* ids = terms_.ids[row];
    T* slopes = slopes_[row];
    const auto weight_of = [&](int entry) {
      return terms_.IsItem(ids[entry]) ? T{terms_.row_weights[row]} * terms_.weights[row][entry]
                                       : 0;
    };

    T weight = 0;
    T weighted_logit = 0;
    T peak = std::max(log_rest, T{kLowestLogit});
    for (int entry = 0; entry < entries; ++entry) {
      const T logit = scale * slopes[entry];
      weight += weight_of(entry);
      weighted_logit += weight_of(entry) * logit;
      bool counts = terms_.IsItem(ids[entry]);
      for (int earlier = 0; earlier < entry; ++earlier) counts &= ids[earlier] != ids[entry];
      slopes[entry] = counts ? logit : -kInfinity<T>;
      peak = std::max(peak, slopes[entry]);
    }
    T sum = Exp(log_rest - peak);
    for (int entry = 0; entry < entries; ++entry) sum += Exp(slopes[entry] - peak);
    // A row without targets may have left out every candidate too.
    const T log_sum = sum == 0 ? 0 : peak + std::log(sum);
    for (int entry = 0; entry < entries; ++entry)
      slopes[entry] = scale * (weight * Exp(slopes[entry] - log_sum) - weight_of(entry));
    losses_[row] = weight * log_sum - weighted_logit;
    return scale * weight * Exp(log_rest - log_sum);
  }

  // Finite, so that a row that is left with nothing never gives infinity minus infinity.
  static constexpr float kLowestLogit = -1e30F;

 private:
  LossTerms terms_;
  Matrix<T> slopes_;
  T* losses_;
};

// Fills `targets.slopes` with scores, and with 0 for the unused entries.
void ScoreTargets(CpuContext& context, const SampledTargets& targets);
void ScoreTargets(CudaContext& context, const SampledTargets& targets);

// SoftmaxLoss, SweepTable and WeighItems, for the candidates. They finish `targets`.
void SampledSoftmaxLoss(CpuContext& context, const LossTerms& candidates, const LossTile& tile,
                        const SampledTargets& targets);
void SampledSoftmaxLoss(CudaContext& context, const LossTerms& candidates, const LossTile& tile,
                        const SampledTargets& targets);
void SweepCandidates(CudaContext& context, const SweptLoss& loss, const SampledTargets& targets,
                     const Tensor& states_gradient);
void WeighCandidates(CudaContext& context, const StoredLoss& loss, const SampledTargets& targets);

// What the backward pass makes of the slopes, all times `factor`, a scalar on the device.
struct TargetGradients {
  Tensor factor;
  // If defined, the candidates' share of the states' gradient, and where that goes with the
  // targets'.
  Tensor from_candidates;
  Gradient::Destination states;
  // If defined, it receives what each entry adds to its row of the table, [rows * entries, dim].
  Tensor entries;
};

void SpreadSlopes(CpuContext& context, const SampledTargets& targets, const TargetGradients& to);
void SpreadSlopes(CudaContext& context, const SampledTargets& targets, const TargetGradients& to);

}  // namespace reel::internal
