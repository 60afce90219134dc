#include "reel/models/rank_head.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "reel/ops/elementwise/arithmetic.h"
#include "reel/ops/elementwise/elementwise.h"

namespace reel {

RankHead::RankHead(const ModelConfig& config)
    : hidden_({.in = config.dim, .out = config.dim}),
      out_({.in = config.dim, .out = std::ssize(config.rank.labels)}),
      base_(Tensor::Zeros({std::ssize(config.rank.labels)}, DType::kF32)),
 scales_(Tensor::Full(base_.shape(), 1, DType::kF32)),
 shifts_(base_.Clone()) {}

Tensor RankHead::operator()(const Tensor& states) const {
  const Tensor hidden = Silu(hidden_(Lazy(states)));
  // In bf16, many candidates would tie.
  return ScaleAndShift(out_(hidden.To(SumType(hidden.dtype()))) + base_, scales_, shifts_);
}

void RankHead::SetRates(std::span<const double> rates) const {
  std::vector<float> logits(rates.size());
  std::ranges::transform(rates, logits.begin(), [](double rate) {
    return static_cast<float>(std::log(rate / (1 - rate)));
  });
  base_.CopyFrom(Tensor::Of(logits, base_.device()));
}

void RankHead::Calibrate(const Calibration& calibration) const {
  scales_.CopyFrom(Tensor::Of(calibration.scales, scales_.device()));
  shifts_.CopyFrom(Tensor::Of(calibration.shifts, shifts_.device()));
}

void RankHead::CopyCalibration(const TensorMap& from, TensorMap& to) {
  for (const auto& [name, tensor] : from) {
    if (MatchesName(std::string(kName) + ".calibration", name)) to[name] = tensor;
  }
}

void RankHead::Declare(Members& members) {
  members.Add("hidden", hidden_);
  members.Add("out", out_);
  members.AddFrozen("base", base_);
  members.AddFrozen("calibration.scales", scales_);
  members.AddFrozen("calibration.shifts", shifts_);
}

}  // namespace reel
