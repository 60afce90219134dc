#include "reel/ops/adamw/adamw.h"

#include <algorithm>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/adamw/adamw_kernels.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

using internal::AdamWStep;
using internal::WeightTile;

constexpr std::string_view kRowAdamW = "RowAdamW";

// Counts a step, and returns the memory of an AdamWStep for each group of `clock`.
Tensor BeginStep(std::string_view op, internal::AdamWClock clock, const Tensor& learning_rate,
                 const Tensor& steps) {
  Require(learning_rate.size() == 1 && learning_rate.dtype() == DType::kF32 &&
              learning_rate.device() == steps.device(),
          op, "the learning rate must be one f32 on ", steps.device(), ", got ", learning_rate);
  Tensor step = steps.EmptyLike({clock.count_of_groups, sizeof(AdamWStep)}, DType::kU8);
  clock.learning_rate = learning_rate.data<float>();
  clock.steps = steps.data<int64_t>();
  clock.step = static_cast<AdamWStep*>(step.raw());
  internal::Dispatch(steps, [&](auto& context) { Tick(context, clock); });
  return step;
}

// [structs, their size] on the current device.
template <typename Struct>
Tensor BytesOf(const std::vector<Struct>& structs) {
  const auto* first = reinterpret_cast<const uint8_t*>(structs.data());
  return Tensor::Of(std::vector<uint8_t>(first, first + structs.size() * sizeof(Struct)))
      .Reshape({std::ssize(structs), sizeof(Struct)});
}

// Without `ids`, all of them.
internal::TableRows RowsOf(const RowAdamWBuffers& buffers, const Tensor& ids) {
  const Tensor& table = buffers.table;
  if (ids.defined())
    internal::RequireIds(kRowAdamW, "ids", ids, {ids.size()}, table.device(), table.rows());
  return {.table_rows = table.rows(),
          .ids = ids.data<int32_t>(),
          .decay = buffers.decay.data<int64_t>(),
          .decayed = buffers.decayed.data<int64_t>(),
          .squares = buffers.squares.data<float>()};
}

}  // namespace

void AdamWOptions::RequireUsable() const {
  Require(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && epsilon > 0 && weight_decay >= 0 &&
              lr_scale >= 0,
          "AdamW", "cannot use betas ", beta1, " and ", beta2, ", epsilon ", epsilon,
          ", weight decay ", weight_decay, " and a scale of ", lr_scale);
}

AdamWPlan::AdamWPlan(std::vector<AdamWRun> runs, const std::vector<AdamWOptions>& groups)
    : runs_(std::move(runs)), groups_(BytesOf(groups)) {
  for (const AdamWOptions& options : groups) options.RequireUsable();
  std::ranges::sort(runs_, {}, &AdamWRun::offset);
  std::vector<WeightTile> tiles;
  for (const auto& [values, offset, group, decays] : runs_) {
    internal::RequireExactly("AdamW", "a run", values, DType::kF32, values.shape(),
                             CurrentDevice());
    for (int64_t first = 0; first < values.size(); first += WeightTile::kMostValues) {
      const auto count =
          static_cast<int16_t>(std::min(WeightTile::kMostValues, values.size() - first));
      tiles.push_back({values.data<float>() + first, offset + first, group, count, decays});
    }
  }
  tiles_ = BytesOf(tiles);
}

void AdamWPlan::Update(const Tensor& learning_rate, const Tensor& steps, const Tensor& gradients,
                       const Tensor& means, const Tensor& squares) const {
  const TraceScope trace("AdamW");
  const Tensor step = BeginStep("AdamW",
                                {.groups = static_cast<const AdamWOptions*>(groups_.raw()),
                                 .count_of_groups = groups_.rows()},
                                learning_rate, steps);
  for (const AdamWRun& run : runs_) run.values.MarkChanged();
  const internal::AdamWPass pass = {.tiles = static_cast<const WeightTile*>(tiles_.raw()),
                                    .count = tiles_.rows(),
                                    .steps = static_cast<const AdamWStep*>(step.raw()),
                                    .gradients = gradients.data<float>(),
                                    .means = means.data<float>(),
                                    .squares = squares.data<float>()};
  internal::Dispatch(steps, [&](auto& context) { internal::Update(context, pass); });
}

void AdamWPlan::CopyValuesTo(const Tensor& flat) const {
  Require(flat.device().is_cuda(), "AdamW", "cannot round weights to ", flat);
  int64_t tiles = 0;
  for (const AdamWRun& run : runs_) {
    if (run.offset + run.values.size() > flat.size()) break;
    tiles += internal::CeilDiv(run.values.size(), WeightTile::kMostValues);
  }
  internal::DispatchOnCuda(flat, [&](auto& context) {
    CopyTiles(context, static_cast<const WeightTile*>(tiles_.raw()), tiles, flat);
  });
}

Tensor ClipByNorm(const std::vector<Tensor>& gradients, double most) {
  constexpr std::string_view kOp = "ClipByNorm";
  const TraceScope trace(kOp);
  Require(!gradients.empty() && most > 0, kOp, "it needs gradients and a positive limit, got ",
          gradients.size(), " and ", most);
  std::vector<int64_t> starts = {0};
  for (const Tensor& gradient : gradients) {
    internal::RequireExactly(kOp, "each gradient", gradient, DType::kF32, gradient.shape(),
                             gradients.front().device());
    starts.push_back(starts.back() + internal::CeilDiv(gradient.size(), internal::kSquaresAtOnce));
  }
  const auto flat = [&](size_t i) { return gradients[i].Reshape({gradients[i].size()}); };
  const Tensor sums = gradients.front().EmptyLike({starts.back()}, DType::kF32);
  Tensor norm;
  internal::Dispatch(sums, [&](auto& context) {
    for (size_t i = 0; i < gradients.size(); ++i)
      SumSquares(context, flat(i), sums.Rows(starts[i], starts[i + 1]));
    norm = Sqrt(Sum(sums));
    for (size_t i = 0; i < gradients.size(); ++i) {
      gradients[i].MarkChanged(gradients[i]);
      Clip(context, flat(i), norm.data<float>(), static_cast<float>(most));
    }
  });
  return norm;
}

RowGradient MergeRows(const RowGradient& gradient, int64_t table_rows) {
  constexpr std::string_view kOp = "MergeRows";
  const TraceScope trace(kOp);
  const Tensor& ids = gradient.ids;
  const Tensor& values = gradient.values;
  internal::RequireMatrix(kOp, "values", values);
  internal::RequireIds(kOp, "ids", ids, {values.rows()}, values.device(), table_rows);
  internal::RequireScatterable(kOp, ids.size(), values);
  internal::RequireConstant(kOp, "values", values);
  RowGradient merged = {ids.EmptyLike(), values.EmptyLike()};
  const internal::ScatterTarget first = {
      internal::PlacesOf(internal::IndexIds(ids, table_rows), ids), {merged.values}};
  internal::Dispatch(values, [&](auto& context) { ScatterRows(context, values, 1, {&first, 1}); });
  internal::DispatchIndices(ids, ids.size(),
                            internal::RepeatDropper{ids.data<int32_t>(), first.ids.data<int32_t>(),
                                                    merged.ids.data<int32_t>()});
  return merged;
}

Tensor DecayedRows(const RowAdamWBuffers& buffers, const Tensor& ids) {
  const TraceScope trace("RowAdamW::Rows");
  const Tensor& table = buffers.table;
  internal::RequireConstant(kRowAdamW, "the table", table);
  Tensor rows = table.EmptyLike({ids.size(), table.cols()}, DType::kF32);
  internal::Dispatch(rows,
                     [&](auto& context) { ReadRows(context, RowsOf(buffers, ids), table, rows); });
  return rows;
}

void RowAdamWUpdate(const AdamWOptions& options, const Tensor& learning_rate,
                    const RowAdamWBuffers& buffers, const RowGradient& gradient) {
  const TraceScope trace(kRowAdamW);
  const Tensor& table = buffers.table;
  internal::RequireExactly(kRowAdamW, "gradient", gradient.values, DType::kF32,
                           {gradient.ids.size(), table.cols()}, table.device());
  const internal::TableRows rows = RowsOf(buffers, gradient.ids);
  const Tensor step =
      BeginStep(kRowAdamW, {.only = options, .decay = buffers.decay.data<int64_t>()}, learning_rate,
                buffers.steps);
  table.MarkChanged();
  internal::Dispatch(table, [&](auto& context) {
    UpdateRows(context, static_cast<const AdamWStep*>(step.raw()), rows, table, gradient.values);
  });
}

void SettleDecay(const RowAdamWBuffers& buffers) {
  const Tensor& table = buffers.table;
  table.MarkChanged();
  internal::Dispatch(table,
                     [&](auto& context) { ReadRows(context, RowsOf(buffers, {}), table, table); });
  buffers.decay.SetZero();
  buffers.decayed.SetZero();
}

}  // namespace reel
