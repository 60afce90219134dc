#pragma once

#include <span>
#include <vector>

#include "reel/models/config.h"
#include "reel/ops/linear/linear.h"

namespace reel {

// For each label: a logit becomes scale * logit + shift.
struct Calibration {
  static Calibration None(int64_t labels) { return {std::vector(labels, 1.0F), std::vector(labels, 0.0F)}; }

  std::vector<float> scales;
  std::vector<float> shifts;
};

// Turns the states of candidates into the logits of their labels.
class RankHead : public Module {
 public:
  // What a model calls it among its members.
  static constexpr const char* kName = "rank";

  explicit RankHead(const ModelConfig& config);

  // f32 [candidates, labels].
  Tensor operator()(const Tensor& states) const;

  // Has the logits start from those of each label's share of the events.
  void SetRates(std::span<const double> rates) const;
  // It must have none while it is trained.
  void Calibrate(const Calibration& calibration) const;
  // The same from the weights of one model to those of another.
  static void CopyCalibration(const TensorMap& from, TensorMap& to);

 private:
  void Declare(Members& members) override;

  Linear hidden_;
  Linear out_;
  Tensor base_;
  Tensor scales_;
  Tensor shifts_;
};

}  // namespace reel
