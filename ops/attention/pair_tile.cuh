// One step of the short kernels: a fragment of pairs, between a tile of the block's own rows and a
// tile that they meet. The mask, the relative bias and dropout all apply to it in registers.
#pragma once

#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/attention/mask.cuh"

namespace reel::internal {

class PairTile {
 public:
  // `role` is that of the own rows, and `rows` is the size of the batch. RowMask explains `unseen`.
  __device__ PairTile(const RowMask& own, Role role, int first_met, int rows, uint64_t unseen)
      : own_(own), role_(role), first_met_(first_met), rows_(rows), unseen_(unseen) {}

  __device__ int first_met() const { return first_met_; }

  __device__ void Mask(Fragment& scores, bool softmax) const {
    own_.Apply(&scores, first_met_, softmax, unseen_);
  }

  __device__ void AddTo(Fragment& scores, const BiasView<float>& bias) const {
    if (!bias.defined()) return;
    ForEachBin(scores, bias, [&](float& score, int /*half*/, int bin) {
      score = fmaf(bias.factor(), bias[bin], score);
    });
  }

  // For the head of this block.
  __device__ void Drop(Fragment& pairs, const WeightDropout<float>& dropout) const {
    if (!dropout.on()) return;
    const HeadDropout<float> factor = dropout.Of(blockIdx.y);
    pairs.ForEach([&](float& value, int half, int col) {
      const int own = own_.Row(half);
      const int met = first_met_ + col;
      value *= role_ == kQuery ? factor(own, met) : factor(met, own);
    });
  }

  // Calls `visit(value, half, bin)` for each of this thread's values with its distance, and then
  // with its gap in time, if the bias has those. A pair that is masked gets some bin that exists.
  template <typename Visit>
  __device__ void ForEachBin(Fragment& pairs, const BiasView<float>& bias,
                             const Visit& visit) const {
    if (bias.skips_rows()) {
      const int own[] = {bias.HistoryBefore(InBatch(own_.Row(0))),
                         bias.HistoryBefore(InBatch(own_.Row(1)))};
      pairs.ForEachColumn([&](float& upper, float& lower, int col) {
        const int met = bias.HistoryBefore(InBatch(first_met_ + col));
        const auto bin = [&](int half) {
          return __vimin_s32_relu(role_ == kQuery ? own[half] - met : met - own[half],
                                  bias.farthest());
        };
        visit(upper, 0, bin(0));
        visit(lower, 1, bin(1));
      });
    } else {
      const Distances distances[] = {DistancesOf(0, bias), DistancesOf(1, bias)};
      pairs.ForEach([&](float& value, int half, int col) {
        const auto [at_first, farthest] = distances[half];
        visit(value, half, __viaddmin_s32_relu(at_first, role_ == kQuery ? -col : col, farthest));
      });
    }
    if (!bias.has_times()) return;
    const int64_t own_times[] = {bias.TimeOf(role_, InBatch(own_.Row(0))),
                                 bias.TimeOf(role_, InBatch(own_.Row(1)))};
    pairs.ForEachColumn([&](float& upper, float& lower, int col) {
      const int64_t time = bias.TimeOf(Opposite(role_), InBatch(first_met_ + col));
      visit(upper, 0, bias.GapBin(own_times[0], time));
      visit(lower, 1, bias.GapBin(own_times[1], time));
    });
  }

 private:
  // Along an own row the distance changes by one from column to column, up to a limit.
  struct Distances {
    int at_first;
    int farthest;
  };

  __device__ Distances DistancesOf(int half, const BiasView<float>& bias) const {
    const auto place = [&](int query) { return static_cast<int>(bias.PlaceOf(InBatch(query))); };
    const int row = own_.Row(half);
    if (role_ == kQuery) return {.at_first = place(row) - first_met_, .farthest = bias.farthest()};
    // All targets have the place of the last query that meets this key.
    return {.at_first = first_met_ - row,
            .farthest = std::min(place(own_.reaches[half].end - 1) - row, bias.farthest())};
  }

  // The batch's last row stands in for those past it.
  __device__ int InBatch(int row) const { return std::min(row, rows_ - 1); }

  RowMask own_;
  Role role_;
  int first_met_;
  int rows_;
  uint64_t unseen_;
};

}  // namespace reel::internal
