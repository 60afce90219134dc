#include "reel/train/row_adamw.h"

#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/checks.h"
#include "reel/ops/internal/scatter.h"
#include "reel/train/adamw_kernels.h"

namespace reel {
namespace {

constexpr std::string_view kName = "RowAdamW";

}  // namespace

RowGradient MergeRows(const RowGradient& gradient, int64_t table_rows) {
  constexpr std::string_view kOp = "MergeRows";
  const TraceScope trace(kOp);
  const Tensor& ids = gradient.ids;
  const Tensor& values = gradient.values;
  internal::RequireMatrix(kOp, "values", values);
  internal::RequireIds(kOp, "ids", ids, {values.rows()}, values.device(), table_rows);
  internal::RequireScatterable(kOp, ids.size(), values);
  RowGradient merged = {ids.EmptyLike(), values.EmptyLike()};
  internal::Dispatch(values, [&](auto& context) {
    const internal::ScatterTarget first = {
        PlacesOf(context, IndexIds(context, ids, table_rows), ids), {merged.values}};
    ScatterRows(context, values, 1, {&first, 1});
    DropRepeats(context, ids.size(),
                {ids.data<int32_t>(), first.ids.data<int32_t>(), merged.ids.data<int32_t>()});
  });
  return merged;
}

RowAdamW::RowAdamW(const Tensor& table, const AdamWOptions& options)
    : options_(options),
      table_(table),
      steps_(Tensor::Zeros({}, DType::kI64, table.device())),
      decay_(Tensor::Zeros({}, DType::kI64, table.device())),
      decayed_(Tensor::Zeros({table.rows()}, DType::kI64, table.device())),
      squares_(Tensor::Zeros({table.rows()}, DType::kF32, table.device())),
      state_({{"rows.steps", steps_},
              {"rows.decay", decay_},
              {"rows.decayed", decayed_},
              {"rows.squares", squares_}}) {
  options_.beta1 = 0;
  internal::RequireUsable(kName, options_);
  internal::RequireExactly(kName, "table", table, DType::kF32, {table.rows(), table.cols()},
                           table.device());
}

internal::TableRows RowAdamW::View(const Tensor& ids) const {
  if (ids.defined())
    internal::RequireIds(kName, "ids", ids, {ids.size()}, table_.device(), table_.rows());
  return {.table_rows = table_.rows(),
          .ids = ids.data<int32_t>(),
          .decay = decay_.data<int64_t>(),
          .decayed = decayed_.data<int64_t>(),
          .squares = squares_.data<float>()};
}

Tensor RowAdamW::Rows(const Tensor& ids) const {
  const TraceScope trace("RowAdamW::Rows");
  Tensor rows = table_.EmptyLike({ids.size(), table_.cols()}, DType::kF32);
  internal::Dispatch(rows, [&](auto& context) { ReadRows(context, View(ids), table_, rows); });
  return rows;
}

void RowAdamW::Step(const RowGradient& gradient, const Tensor& learning_rate) {
  const TraceScope trace(kName);
  internal::RequireExactly(kName, "gradient", gradient.values, DType::kF32,
                           {gradient.ids.size(), table_.cols()}, table_.device());
  const internal::TableRows rows = View(gradient.ids);
  const Tensor step = internal::BeginStep(kName, options_, learning_rate, steps_, decay_);
  table_.MarkChanged();
  internal::Dispatch(table_, [&](auto& context) {
    UpdateRows(context, static_cast<const internal::AdamWStep*>(step.raw()), rows, table_,
               gradient.values);
  });
}

void RowAdamW::Settle() {
  table_.MarkChanged();
  internal::Dispatch(table_, [&](auto& context) { ReadRows(context, View({}), table_, table_); });
  decay_.SetZero();
  decayed_.SetZero();
}

absl::Status RowAdamW::SetState(const TensorMap& state) {
  return internal::CopyState(state, state_);
}

}  // namespace reel
