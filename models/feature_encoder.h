#pragma once

#include <string>

#include <absl/status/status.h>

#include "reel/autograd/module.h"
#include "reel/data/feature_packer.h"

namespace reel {

// Turns the features of items, events or users into vectors: the weighted sum of their tokens'
// rows, plus a projection of their given vectors. With an empty space it has no parameters.
class FeatureEncoder : public Module {
 public:
  FeatureEncoder() = default;
  // `deviation` is that of the initial values.
  FeatureEncoder(FeatureSpace space, int64_t dim, double deviation);

  bool empty() const { return space_.empty(); }
  const FeatureSpace& space() const { return space_; }

  // [rows, dim], in the dtype of the parameters.
  Tensor operator()(const Features& features) const;

  // A model's `weights` have those of an encoder of the space `earlier` under `name`. This replaces
  // them by its own, with their values wherever the two spaces agree.
  absl::Status Inherit(const std::string& name, const FeatureSpace& earlier,
                       TensorMap& weights) const;

 private:
  void Declare(Members& members) override;

  FeatureSpace space_;
  Tensor tokens_;
  Tensor projection_;
};

// A copy of `table` on the CPU, in which row i is row `rows[i]` of `earlier`, unless that is -1.
Tensor WithRowsOf(const Tensor& earlier, std::span<const int32_t> rows, const Tensor& table);

}  // namespace reel
