#include "reel/ops/adamw/adamw.h"

#include "reel/core/error.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/adamw/adamw_kernels.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/dispatch_indices.h"
#include "reel/ops/internal/scatter.h"

namespace reel {
namespace {

using internal::AdamWStep;

constexpr std::string_view kRowAdamW = "RowAdamW";

// Counts a step, and returns the memory of its AdamWStep. `decay` may be undefined.
Tensor BeginStep(std::string_view op, const AdamWOptions& options, const Tensor& learning_rate,
                 const Tensor& steps, const Tensor& decay) {
  Require(learning_rate.size() == 1 && learning_rate.dtype() == DType::kF32 &&
              learning_rate.device() == steps.device(),
          op, "the learning rate must be one f32 on ", steps.device(), ", got ", learning_rate);
  Tensor step = steps.EmptyLike({sizeof(AdamWStep)}, DType::kU8);
  internal::Dispatch(steps, [&](auto& context) {
    Tick(context, {options, learning_rate.data<float>(), steps.data<int64_t>(),
                   decay.data<int64_t>(), static_cast<AdamWStep*>(step.raw())});
  });
  return step;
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
  Require(beta1 >= 0 && beta1 < 1 && beta2 >= 0 && beta2 < 1 && epsilon > 0 && weight_decay >= 0,
          "AdamW", "cannot use betas ", beta1, " and ", beta2, ", epsilon ", epsilon,
          " and weight decay ", weight_decay);
}

void AdamWUpdate(const AdamWOptions& options, const Tensor& learning_rate, const Tensor& steps,
                 std::span<const AdamWBuffers> groups) {
  const TraceScope trace("AdamW");
  const Tensor step = BeginStep("AdamW", options, learning_rate, steps, {});
  internal::Dispatch(steps, [&](auto& context) {
    for (const AdamWBuffers& group : groups)
      Update(context, static_cast<const AdamWStep*>(step.raw()), group);
  });
}

RowGradient MergeRows(const RowGradient& gradient, int64_t table_rows) {
  constexpr std::string_view kOp = "MergeRows";
  const TraceScope trace(kOp);
  const Tensor& ids = gradient.ids;
  const Tensor& values = gradient.values;
  internal::RequireMatrix(kOp, "values", values);
  internal::RequireIds(kOp, "ids", ids, {values.rows()}, values.device(), table_rows);
  internal::RequireScatterable(kOp, ids.size(), values);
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
  const Tensor step = BeginStep(kRowAdamW, options, learning_rate, buffers.steps, buffers.decay);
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
