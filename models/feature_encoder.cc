#include "reel/models/feature_encoder.h"

#include <algorithm>

#include "reel/core/context.h"
#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/lists/lists.h"

namespace reel {

FeatureEncoder::FeatureEncoder(FeatureSpace space, int64_t dim, double deviation)
    : space_(std::move(space)) {
  if (empty()) return;
  tokens_ = RandomNormal({std::max<int64_t>(space_.tokens(), 1), dim}, deviation);
  if (space_.vector_length() > 0)
    projection_ = RandomNormal({dim, space_.vector_length()}, deviation);
}

Tensor FeatureEncoder::operator()(const Features& features) const {
  Tensor sums = GatherSums(tokens_, features.tokens, features.weights);
  if (!projection_.defined()) return sums;
  const DType dtype = sums.dtype() == DType::kF32 ? Context::Current().precision() : sums.dtype();
  return sums + ApplyLinear(features.vectors.To(dtype), projection_);
}

absl::Status FeatureEncoder::Inherit(const std::string& name, const FeatureSpace& earlier,
                                     TensorMap& weights) const {
  const auto take = [&](const char* member) {
    const auto entry = weights.extract(name + member);
    return entry.empty() ? Tensor() : entry.mapped();
  };
  const Tensor tokens = take(".tokens");
  const Tensor projection = take(".projection");
  if (empty()) return absl::OkStatus();
  if (earlier.tokens() > 0 && (!tokens.defined() || !IsFloat(tokens.dtype()) ||
                               tokens.shape() != tokens_.shape().WithRows(earlier.tokens())))
    return internal::BadInput("its ", name, ".tokens does not match its features");

  std::vector<int32_t> rows;
  for (const Term term : space_.parts().terms) rows.push_back(earlier.Find(term));
  weights[name + ".tokens"] = WithRowsOf(tokens, rows, tokens_);
  if (!projection_.defined()) return absl::OkStatus();
  const bool same_vectors =
      projection.defined() && earlier.parts().moments == space_.parts().moments;
  weights[name + ".projection"] = same_vectors ? projection : projection_.To(Device::Cpu()).Clone();
  return absl::OkStatus();
}

void FeatureEncoder::Declare(Members& members) {
  members.AddTable("tokens", tokens_);
  members.Add("projection", projection_);
}

Tensor WithRowsOf(const Tensor& earlier, std::span<const int32_t> rows, const Tensor& table) {
  Tensor copy = table.To(Device::Cpu()).Clone();
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (rows[row] >= 0) copy.Rows(row, row + 1).CopyFrom(earlier.Rows(rows[row], rows[row] + 1));
  }
  return copy;
}

}  // namespace reel
