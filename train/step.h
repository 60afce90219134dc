#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/comm/ranks.h"
#include "reel/core/graph.h"
#include "reel/core/profile.h"
#include "reel/models/loss_module.h"
#include "reel/train/row_adamw.h"

namespace reel {

// All that changes from one step to the next, as CPU tensors.
struct StepInputs {
  Batch batch;
  Tensor learning_rate;  // one f32
  Tensor noise_key;      // one i64
  // Their gradients are added to the first one's.
  std::vector<Batch> more_batches;
};

struct StepOptions {
  // Makes every step but the first the replay of one Graph.
  bool graph = true;
  // How many steps after the first are timed op by op, and waited for. Their results are the same.
  int64_t profiled_steps = 0;
  // For batches with negatives: the optimizer of the model's item table, which the other one then
  // leaves out. It must outlive the step.
  RowAdamW* items = nullptr;
  // Each takes the step on a batch of its own. Their losses and gradients are summed.
  Ranks ranks;
  // If positive, the most that the norm of all of a step's gradients may be.
  double clip_norm = 0;
};

// Forward pass, backward pass and update, queued on the current device without waiting for it. The
// inputs of all steps must have the same shapes.
class TrainingStep {
 public:
  // How many steps may be queued before TakeLosses must be called.
  static constexpr int64_t kMostPending = 128;

  // `objective` and `optimizer` must outlive this.
  TrainingStep(const LossModule& objective, AdamW& optimizer, StepOptions options);
  TrainingStep(const TrainingStep&) = delete;
  TrainingStep& operator=(const TrainingStep&) = delete;

  void Queue(StepInputs inputs);
  int64_t pending() const { return pending_; }

  // Waits for the queued steps, and returns their losses in order.
  std::vector<float> TakeLosses();

  const Profiler& profiler() const { return profiler_; }
  // The most memory that the context had in use during the first step.
  int64_t peak_bytes() const { return peak_bytes_; }

 private:
  void RunFirst(StepInputs inputs);
  void RunNext();
  void Compute();
  // Adds the batch's gradients to the optimizer's, and those of the items' rows to `rows`.
  Tensor Differentiate(const Batch& batch, std::vector<RowGradient>& rows);
  RowGradient SumOfRows(const std::vector<RowGradient>& rows) const;

  const LossModule& objective_;
  AdamW& optimizer_;
  StepOptions options_;
  // The device's copy of the inputs, inside `buffer_`.
  StepInputs inputs_;
  std::optional<InputBuffer> buffer_;
  // The latest step's. Every replay of a graph writes it anew.
  Tensor loss_;
  Tensor losses_;
  int64_t pending_ = 0;
  int64_t peak_bytes_ = 0;
  Profiler profiler_;
  std::optional<Graph> graph_;
};

}  // namespace reel
