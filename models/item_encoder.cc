#include "reel/models/item_encoder.h"

#include <cmath>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/models/slabs.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/norm/norm.h"

namespace reel {
namespace {

// Among a model's weights.
constexpr const char* kTableName = "items.table";
constexpr const char* kPriorsName = "items.priors";

// Whether `tensor` is the only way to its memory.
bool IsUnshared(const Tensor& tensor) {
  return tensor.storage().use_count() == 1 && tensor.storage()->memory.use_count() == 1;
}

}  // namespace

ItemEncoder::ItemEncoder(const ModelConfig& config, int64_t items)
    : input_scale_(std::sqrt(static_cast<double>(config.dim))),
      normalises_(config.cosine > 0),
      prior_scale_(config.prior * config.cosine),
      table_(Embedding({.count = items, .dim = config.dim}).table()),
      priors_(config.prior > 0 ? Tensor::Zeros({items, kItemPriors}, DType::kF32) : Tensor()) {}

Tensor ItemEncoder::Inputs(const Tensor& ids) const {
  return GatherRows(table_, ids, input_scale_);
}

Tensor ItemEncoder::Inputs(const Jagged& visits) const {
  return SumEach(visits.With(Inputs(visits.values())), 0.5);
}

Tensor ItemEncoder::Outputs() const { return OutputsOf(table_, priors_); }

Tensor ItemEncoder::OutputsOf(const Tensor& rows, const Tensor& priors) const {
  if (!priors.defined()) return normalises_ ? CosineNormalize(rows) : rows;
  const Tensor vectors = Standardized(rows);
  return vectors +
         (prior_scale_ * priors.Columns(kPopularity, kPopularity + 1)).To(vectors.dtype());
}

Tensor ItemEncoder::PriorsOf(const Tensor& ids) const {
  return priors_.defined() ? GatherRows(priors_, ids).To(priors_.dtype()) : Tensor();
}

Tensor ItemEncoder::RoundedOutputs() const {
  const DType dtype = Context::Current().precision();
  if (!normalises_) return table_.To(dtype);
  Tensor vectors = table_.EmptyLike(table_.shape(), dtype);
  internal::ForEachSlab(size(), table_, [&](int64_t begin, int64_t end) {
    vectors.Rows(begin, end)
        .CopyFrom(OutputsOf(table_.Rows(begin, end),
                            priors_.defined() ? priors_.Rows(begin, end) : Tensor()));
  });
  return vectors;
}

ItemEncoder ItemEncoder::Over(const Tensor& ids, const Tensor& rows) const {
  ItemEncoder some = *this;
  some.table_ = rows;
  some.priors_ = PriorsOf(ids);
  return some;
}

bool ItemEncoder::MakeRoomFor(const TensorMap& weights, int64_t items) {
  const Shape shape = table_.shape().WithRows(items);
  const auto given = weights.find(kTableName);
  const auto can_take = [&](const Tensor& table) {
    return table.shape() == shape && table.dtype() == DType::kF32 && table.contiguous() &&
           table.device() == Device::Cpu() && CurrentDevice() == Device::Cpu() && IsUnshared(table);
  };
  const bool takes = given != weights.end() && can_take(given->second);
  table_ = takes ? given->second : Tensor::Empty(shape, DType::kF32);
  if (priors_.defined()) priors_ = Tensor::Empty({items, kItemPriors}, DType::kF32);
  return takes;
}

absl::StatusOr<TensorMap> ItemEncoder::Rearranged(TensorMap weights, int64_t items,
                                                  std::span<const int32_t> earlier) const {
  const Tensor table = table_.To(Device::Cpu()).Clone();
  const Tensor known = std::exchange(weights[kTableName], table);
  if (!known.defined() || !IsFloat(known.dtype()) || known.shape() != table.shape().WithRows(items))
    return internal::BadInput("its ", kTableName, " does not match its items");
  for (int64_t item = 0; item < std::ssize(earlier); ++item) {
    if (const int32_t row = earlier[item]; row >= 0)
      table.Rows(item, item + 1).CopyFrom(known.Rows(row, row + 1));
  }
  if (priors_.defined()) weights[kPriorsName] = priors_.To(Device::Cpu()).Clone();
  return weights;
}

void ItemEncoder::Declare(Members& members) {
  members.AddTable("table", table_);
  members.AddFrozen("priors", priors_);
}

Tensor Standardized(const Tensor& x) { return LayerNorm(x, /*epsilon=*/1e-12); }

}  // namespace reel
