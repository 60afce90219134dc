#pragma once

#include <optional>

#include "reel/autograd/tape.h"
#include "reel/core/internal/kernel.h"
#include "reel/ops/loss/loss.h"

namespace reel::internal {

// What the loss asks of each row, as kernels read it.
struct LossTerms {
  REEL_HOST_DEVICE bool IsItem(int32_t id) const { return id >= 0 && id < items; }

  // Where a row's excluded_ids start, and the row that has the one at `place`.
  REEL_HOST_DEVICE int64_t FirstExcluded(int64_t row) const {
    return visits ? visits->Begin(row) : row;
  }
  REEL_HOST_DEVICE int64_t ExcludingRow(int64_t place) const {
    return visits ? visits->Owner(place) : place;
  }

  // The places of the excluded_ids that `row` leaves out.
  REEL_HOST_DEVICE RowRange Excluded(int64_t row) const {
    if (!excluded_segments) return {0, 0};
    const RowRange rows = excluded_segments->UpTo(row / heads);
    return {FirstExcluded(rows.begin), FirstExcluded(rows.end)};
  }
  // The same of its listed_ids.
  REEL_HOST_DEVICE RowRange Listed(int64_t row) const {
    return listed ? listed->Sequence(row) : RowRange{0, 0};
  }

  // `kThreads` share the calls `visit(row, entry, id)` for the targets of one tile of rows.
  template <int kTileRows, int kThreads, typename Visit>
  REEL_HOST_DEVICE void ForEachTargetOfTile(int64_t tile, int thread, const Visit& visit) const {
    constexpr int kSharers = kThreads / kTileRows;
    const int64_t row = tile * kTileRows + thread / kSharers;
    if (row >= ids.rows) return;
    const int32_t* mine = ids[row];
    for (int entry = thread % kSharers; entry < static_cast<int>(ids.cols); entry += kSharers) {
      if (const int32_t id = mine[entry]; IsItem(id)) visit(row, entry, id);
    }
  }

  int64_t items;
  double scale;
  Matrix<const int32_t> ids;
  Matrix<const float> weights;
  const float* row_weights;
  std::optional<SegmentsView> excluded_segments;
  // The rows of the states for each of those.
  int heads = 1;
  std::optional<SegmentsView> visits;
  const int32_t* excluded_ids;
  // Set where the items are candidates, of which the targets' ids are then the ones to leave out.
  const float* log_q;
  // There, a list for each row may name more of those.
  std::optional<SegmentsView> listed;
  const int32_t* listed_ids;
};

// Lays out `span` entries for each row: those of `a`, and from `b_begin` on those of `b`.
struct TargetJoiner {
  struct Part {
    explicit Part(const SparseTargets& targets) : ids(targets.ids), weights(targets.weights) {}

    Matrix<const int32_t> ids;
    Matrix<const float> weights;
  };

  REEL_HOST_DEVICE void operator()(int64_t index) const {
    const int64_t row = index / span;
    const bool is_b = index % span >= b_begin;
    const Part& part = is_b ? b : a;
    const int64_t entry = index % span - (is_b ? b_begin : 0);
    const bool used = entry < part.ids.cols;
    ids[index] = used ? part.ids[row][entry] : -1;
    weights[index] = used ? part.weights[row][entry] * (is_b ? b_weight : 1) : 0;
  }

  Part a;
  Part b;
  float b_weight;
  int64_t b_begin;
  int64_t span;
  int32_t* ids;
  float* weights;
};

// The scores of the batch's rows from `first_row` on. Columns past the items are padding.
struct LossTile {
  int64_t first_row;
  // Used up by the kernel.
  Tensor scores;
  // Receives the gradient of the loss by the scores. It may be `scores` itself.
  Tensor dscores;
  // Receives each row's weighted loss, [rows, 1].
  Tensor losses;
};

void SoftmaxLoss(CpuContext& context, const LossTerms& terms, const LossTile& tile);
void SoftmaxLoss(CudaContext& context, const LossTerms& terms, const LossTile& tile);

// The loss on a GPU in bf16, as two sweeps that keep their scores on chip.
struct SweptLoss {
  LossTerms terms;
  Tensor states;
  Tensor table;
  // The sizes below are padded to multiples of 64. f32 [rows, 2], from the first sweep for the
  // second.
  Tensor pulls;
  // If any are left out: i64 [items / 64, rows] and [rows / 64, items], a bit for each pair.
  Tensor hidden_by_row;
  Tensor hidden_by_item;
  // For the second sweep, unless the items are candidates: each tile's targets, and where those of
  // each warp's items start.
  Tensor sorted_targets;
  Tensor target_starts;
};

// Whether this GPU has room for the tiles of vectors of `dim` values.
bool FitsSweeps(const CudaContext& context, int64_t dim);

// Fills bits like those above for the rows from `first_row` on. `by_item` may be undefined.
void MarkHidden(CudaContext& context, const LossTerms& terms, int64_t first_row,
                const Tensor& by_row, const Tensor& by_item);
void SortTargets(CudaContext& context, SweptLoss& loss);
// Writes each row's weighted loss, and the states' gradient if that is defined.
void SweepTable(CudaContext& context, const SweptLoss& loss, const Tensor& losses,
                const Tensor& states_gradient);
// Then the table's gradient, times `factor`, a scalar on the device. Of candidates it has no terms
// for the targets.
void SweepRows(CudaContext& context, const SweptLoss& loss, const Tensor& factor,
               const Gradient::Destination& table_gradient);

// The loss on Hopper in bf16 for wide vectors, whose scores cost more to compute again than to
// store. This is one stretch of the batch's rows. The gradient of row i's loss by its scores is
// factors[i] * weights[i].
struct StoredLoss {
  LossTerms terms;
  int64_t first_row;
  Tensor states;
  Tensor table;
  // As for the sweeps.
  Tensor hidden_by_row;

  // The results: bf16 [rows, items], f32 [rows, 1], each state times its factor, and the losses.
  Tensor weights;
  Tensor factors;
  Tensor scaled_states;
  Tensor losses;
};

void WeighItems(CudaContext& context, const StoredLoss& loss);
// Multiplies each row of `rows` by its factor.
void ApplyFactors(CudaContext& context, const StoredLoss& loss, const Tensor& rows);

// Writes `factor` times `from` to `to`, or with `add` adds it. `factor` is a scalar on the device.
void ScaleInto(CpuContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add);
void ScaleInto(CudaContext& context, const Tensor& from, const Tensor& factor, const Tensor& to,
               bool add);

}  // namespace reel::internal
