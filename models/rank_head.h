#pragma once

#include <cstdint>
#include <span>

#include "reel/models/config.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/linear/linear.h"

namespace reel {

// What a model has only for its labels: the start and the end of a candidate's way through it.
class RankHead : public Module {
 public:
  explicit RankHead(const ModelConfig& config);

  // What a candidate's input gains for following so many rows, given as i32.
  Tensor Positions(const Tensor& positions) const { return positions_(positions); }

  // f32 [candidates, labels]: the logits, from the candidates' states and from those of the events
  // before them, or zeros. A state's query does as well as the state.
  Tensor operator()(const Tensor& candidates, const Tensor& previous) const;

  // Has the logits start from those of each label's share of the events.
  void SetRates(std::span<const double> rates) const;

 private:
  void Declare(Members& members) override;

  Embedding positions_;
  Linear hidden_;
  Linear out_;
  Tensor base_;
};

}  // namespace reel
