#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/core/graph.h"
#include "reel/data/batcher.h"
#include "reel/models/objective.h"
#include "reel/train/adamw.h"

namespace reel {

// All that changes from one step to the next, as CPU tensors.
struct StepInputs {
  Batch batch;
  Tensor learning_rate;  // one f32
  Tensor noise_key;      // one i64

  std::vector<Tensor*> Tensors();
};

// Forward pass, backward pass and update, queued on the current device without waiting for it. The
// inputs of all steps must have the same shapes.
class TrainingStep {
 public:
  // How many steps may be queued before TakeLosses must be called.
  static constexpr int64_t kMostPending = 64;

  // `objective` and `optimizer` must outlive this. With `use_graph`, every step but the first is
  // the replay of one Graph.
  TrainingStep(const Objective& objective, AdamW& optimizer, bool use_graph);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  void Queue(StepInputs inputs);
  int64_t pending() const { return pending_; }

  // Waits for the queued steps, and returns their losses in order.
  std::vector<float> TakeLosses();

 private:
  void Compute();

  const Objective& objective_;
  AdamW& optimizer_;
  bool use_graph_;
  // The device's copy of the inputs, inside `buffer_`.
  StepInputs inputs_;
  std::optional<InputBuffer> buffer_;
  Tensor loss_;
  Tensor losses_;
  int64_t pending_ = 0;
  std::optional<Graph> graph_;
};

}  // namespace reel
