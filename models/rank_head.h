#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/models/config.h"
#include "reel/ops/linear/linear.h"

namespace reel {

// For one label, what the served log odds of a candidate are made of.
struct Calibration {
  float shift = 0;
  // The weights of the head's logit, and of how far the item and the user lean to the label.
  float of_logit = 1;
  float of_item = 0;
  float of_user = 0;
};

// Turns the states of candidates into the logits of their labels, and those into probabilities.
class RankHead : public Module {
 public:
  // What a model calls it among its members.
  static constexpr const char* kName = "rank";

  // `kinds` are those of the events' features.
  RankHead(const ModelConfig& config, const FeatureKinds& kinds);

  // f32 [candidates, labels].
  Tensor operator()(const Tensor& states) const;
  // The same shape, from three that have it. One row of `user_leans` can serve for all.
  Tensor Chances(const Tensor& logits, const Tensor& item_leans, const Tensor& user_leans) const;

  // For each history in turn and each label, the Lean of the events that the model sees and whose
  // cells it is given.
  std::vector<float> UserLeans(std::span<const History> histories) const;

  // Has the logits start from the log odds of each label's share of the events.
  void SetRates(std::span<const double> rates) const;
  void Calibrate(std::span<const Calibration> labels) const;
  // The same from the weights of one model to those of another.
  static void CopyCalibration(const TensorMap& from, TensorMap& to);

 private:
  void Declare(Members& members) override;

  Pace pace_;
  int64_t max_len_;
  // Empty if the features do not tell the labels.
  LabelTest test_;
  Linear hidden_;
  Linear out_;
  Tensor base_;
  // [4, labels]: a row for each member of Calibration.
  Tensor calibration_;
};

}  // namespace reel
