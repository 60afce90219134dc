#pragma once

#include <span>

#include "reel/models/config.h"
#include "reel/ops/linear/linear.h"

namespace reel {

// Turns the states of candidates into the logits of their labels.
class RankHead : public Module {
 public:
  explicit RankHead(const ModelConfig& config);

  // f32 [candidates, labels].
  Tensor operator()(const Tensor& states) const;

  // Has the logits start from those of each label's share of the events.
  void SetRates(std::span<const double> rates) const;

 private:
  void Declare(Members& members) override;

  Linear hidden_;
  Linear out_;
  Tensor base_;
};

}  // namespace reel
