#include "reel/models/item_encoder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/models/slabs.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

// Among a model's weights.
constexpr const char* kTableName = "items.table";
constexpr const char* kPriorsName = "items.priors";
constexpr const char* kLeansName = "items.leans";
constexpr const char* kChancesName = "items.chances";

// Whether `tensor` is the only way to its memory.
bool IsUnshared(const Tensor& tensor) {
  return tensor.storage().use_count() == 1 && tensor.storage()->memory.use_count() == 1;
}

// A matrix like `table` in the context's precision, whose rows come from `make(begin, end)`.
template <typename Make>
Tensor BySlabs(const Tensor& table, const Make& make) {
  Tensor all = table.EmptyLike(table.shape(), Context::Current().precision());
  internal::ForEachSlab(table.rows(), table, [&](int64_t begin, int64_t end) {
    all.Rows(begin, end).CopyFrom(make(begin, end));
  });
  return all;
}

// A new item scores as a usual one with its features would. Many of them would crowd out the rest
// by their number alone, so then their vectors are shortened by this factor.
double Crowding(int64_t fresh, int64_t trained) {
  constexpr double kHarmlessShare = 0.2;
  const double excess =
      static_cast<double>(fresh) / (kHarmlessShare * static_cast<double>(trained));
  return std::pow(std::max(excess, 1.0), -0.1);
}

// An item keeps the chance that the `known` ones of an earlier model gave it, if that is higher.
absl::Status RaiseChances(const Tensor& known, int64_t items, std::span<const int32_t> earlier,
                          const Tensor& chances) {
  if (!IsFloat(known.dtype()) || known.size() != items)
    return internal::BadInput("its ", kChancesName, " do not match its items");
  const std::vector<float> before = known.ToVector<float>();
  const std::span now = chances.span<float>();
  for (size_t item = 0; item < earlier.size(); ++item) {
    if (earlier[item] >= 0) now[item] = std::max(now[item], before[earlier[item]]);
  }
  return absl::OkStatus();
}

}  // namespace

ItemEncoder::ItemEncoder(const ModelConfig& config, int64_t items, const FeatureSpace& space)
    : input_scale_(std::sqrt(static_cast<double>(config.dim))),
      normalises_(config.cosine > 0),
      prior_scale_(config.prior * config.cosine),
      id_events_(config.id_events),
      new_item_scale_(config.new_item_scale),
      table_(Embedding({.count = items, .dim = config.dim}).table()),
      priors_(config.prior > 0 ? Tensor::Zeros({items, kItemPriors}, DType::kF32) : Tensor()),
      leans_(config.rank.labels.empty()
                 ? Tensor()
                 : Tensor::Zeros({items, std::ssize(config.rank.labels)}, DType::kF32)),
      features_(space, config.dim, EmbeddingOptions().deviation),
      chances_(space.empty() ? Tensor() : Tensor::Full({items, 1}, 0.5, DType::kF32)) {}

void ItemEncoder::SetCounts(std::span<const int64_t> counts) {
  if (features_.empty()) return;
  std::vector<float> chances(counts.size());
  std::ranges::transform(counts, chances.begin(), [this](int64_t count) {
    const auto events = static_cast<double>(std::max<int64_t>(count, 1));
    return static_cast<float>(events / (events + id_events_));
  });
  chances_.CopyFrom(Tensor::Of(chances).Reshape({std::ssize(chances), 1}));
}

void ItemEncoder::SetFeatures(const FeatureTable& table) {
  Require(table.ids().size() == size(), "ItemEncoder", table.ids().size(),
          " rows of features do not match ", size(), " items");
  described_ = Pack(table, 0, chances_);
}

Features ItemEncoder::Pack(const FeatureTable& table, int64_t first, const Tensor& chances) const {
  FeaturePacker packer(features_.space());
  packer.Reserve(chances.rows());
  for (const float chance : chances.ToVector<float>())
    packer.Add(table.rows()[first++], std::sqrt(std::max(1 - chance, 0.0F)));
  return std::move(packer).Pack(chances.rows()).To(table_.device());
}

Tensor ItemEncoder::Inputs(const Tensor& ids) const {
  return GatherRows(features_.empty() ? table_ : Summed().table_, ids, input_scale_);
}

Tensor ItemEncoder::Inputs(const Jagged& visits) const {
  return SumEach(visits.With(Inputs(visits.values())), 0.5);
}

Tensor ItemEncoder::Outputs() const { return Summed().OutputsOf(0, size()); }

Tensor ItemEncoder::OutputsOf(int64_t begin, int64_t end) const {
  const auto part = [&](const Tensor& all) {
    return end - begin < size() ? all.Rows(begin, end) : all;
  };
  Tensor vectors = part(table_);
  if (normalises_) vectors = priors_.defined() ? Standardized(vectors) : CosineNormalize(vectors);
  if (scales_.defined()) vectors = vectors * part(scales_);
  if (!priors_.defined()) return vectors;
  return vectors +
         (prior_scale_ * part(priors_).Columns(kPopularity, kPopularity + 1)).To(vectors.dtype());
}

Tensor ItemEncoder::PriorsOf(const Tensor& ids) const {
  return priors_.defined() ? GatherRows(priors_, ids).To(priors_.dtype()) : Tensor();
}

Tensor ItemEncoder::RoundedOutputs() const {
  if (!features_.empty()) return Summed().RoundedOutputs();
  if (!normalises_ && !scales_.defined()) return table_.To(Context::Current().precision());
  return BySlabs(table_, std::bind_front(&ItemEncoder::OutputsOf, this));
}

Tensor ItemEncoder::Directions(std::span<const float> lengths) const {
  const Tensor table = Summed().table_;
  const auto units = [&](int64_t begin, int64_t end) {
    const Tensor rows = table.Rows(begin, end);
    return CosineNormalize(normalises_ && priors_.defined() ? Standardized(rows) : rows);
  };
  const Tensor sum = Tensor::Zeros({1, table.cols()}, DType::kF32);
  internal::ForEachSlab(
      size(), table, [&](int64_t begin, int64_t end) { sum.AddFrom(Sum(units(begin, end), 0)); });
  const Tensor mean = sum / static_cast<double>(size());
  const Tensor scales =
      Tensor::Of(std::vector(lengths.begin(), lengths.end())).Reshape({size(), 1});
  return BySlabs(table, [&](int64_t begin, int64_t end) {
    return CosineNormalize(units(begin, end) - mean) * scales.Rows(begin, end);
  });
}

ItemEncoder ItemEncoder::Over(const Tensor& ids, const Tensor& rows) const {
  ItemEncoder some = *this;
  some.table_ = rows;
  some.priors_ = PriorsOf(ids);
  some.leans_ = {};  // training does not read them
  const auto pick = [&](Tensor& all) {
    if (all.defined()) all = CopyRows(all, ids);
  };
  ForEachTensor(pick, some.described_);
  pick(some.chances_);
  pick(some.scales_);
  return some;
}

ItemEncoder ItemEncoder::Plain(const Tensor& vectors) const {
  ItemEncoder plain = *this;
  plain.table_ = vectors;
  plain.features_ = {};
  plain.described_ = {};
  plain.chances_ = {};
  return plain;
}

ItemEncoder ItemEncoder::Summed() const {
  if (features_.empty()) return *this;
  Require(described_.defined(), "ItemEncoder", "its items have not been given their features");
  return Plain(DropRows(table_, chances_) + features_(described_));
}

ItemEncoder ItemEncoder::Catalogue(const Vocabulary& trained, const FeatureTable& table) const {
  if (features_.empty()) return *this;
  const std::vector<int32_t> rows = IndicesIn(trained, table.ids());
  const Tensor ids = Tensor::Of(rows);
  ItemEncoder all = Plain(table_.EmptyLike({ids.size(), table_.cols()}, table_.dtype()));
  for (Tensor* own : {&all.priors_, &all.leans_}) {
    if (own->defined()) *own = CopyRows(*own, ids);
  }
  internal::ForEachSlab(ids.size(), table_, [&](int64_t begin, int64_t end) {
    const Tensor some = ids.Rows(begin, end);
    const Tensor chances = CopyRows(chances_, some);
    all.table_.Rows(begin, end)
        .CopyFrom(CopyRows(table_, some) * chances + features_(Pack(table, begin, chances)));
  });
  const int64_t fresh = std::ranges::count(rows, -1);
  if (fresh == 0) return all;
  const auto scale = static_cast<float>(new_item_scale_ * Crowding(fresh, size()));
  std::vector<float> scales(rows.size());
  std::ranges::transform(rows, scales.begin(), [=](int32_t row) { return row < 0 ? scale : 1; });
  all.scales_ = Tensor::Of(scales).Reshape({ids.size(), 1});
  return all;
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
  for (Tensor* own : {&priors_, &leans_, &chances_}) {
    if (own->defined()) *own = Tensor::Empty({items, own->cols()}, DType::kF32);
  }
  return takes;
}

absl::StatusOr<TensorMap> ItemEncoder::Rearranged(TensorMap weights, int64_t items,
                                                  std::span<const int32_t> earlier) const {
  Tensor& known = weights[kTableName];
  if (!known.defined() || !IsFloat(known.dtype()) ||
      known.shape() != table_.shape().WithRows(items))
    return internal::BadInput("its ", kTableName, " does not match its items");
  known = WithRowsOf(known, earlier, table_);
  const auto entry = weights.extract(kChancesName);
  if (chances_.defined()) {
    const Tensor& chances = weights[kChancesName] = chances_.To(Device::Cpu()).Clone();
    if (!entry.empty()) REEL_RETURN_IF_ERROR(RaiseChances(entry.mapped(), items, earlier, chances));
  }
  if (priors_.defined()) weights[kPriorsName] = priors_.To(Device::Cpu()).Clone();
  weights.erase(kLeansName);
  if (leans_.defined()) weights[kLeansName] = leans_.To(Device::Cpu()).Clone();
  return weights;
}

void ItemEncoder::Declare(Members& members) {
  members.AddTable("table", table_);
  members.AddFrozen("priors", priors_);
  members.AddFrozen("leans", leans_);
  members.Add("features", features_);
  members.AddFrozen("chances", chances_);
}

Tensor Standardized(const Tensor& x) { return LayerNorm(x, /*epsilon=*/1e-12); }

}  // namespace reel
