#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/core/jagged.h"
#include "reel/core/random.h"
#include "reel/data/split.h"

namespace reel {

// Some consecutive training events of one user. Each is an input, and predicts the one after it.
struct Crop {
  int32_t user = 0;
  int64_t first = 0;
  int64_t length = 0;
};

// The crops of one step.
using BatchPlan = std::vector<Crop>;

// The tensors of one step. All batches of a Batcher have the same shapes; spare ids are -1.
struct Batch {
  Jagged items;  // i32
  // i64, and undefined if the log has none: those of the rows, and of the event after each crop.
  Tensor times;
  Tensor request_times;
  // Each crop from its second event on, continued for up to `window - 1` training events.
  Jagged future;
  // f32: 1 / tokens for a live row and 0 for a spare one, which makes the loss a mean.
  Tensor row_weights;

  void CollectTensors(std::vector<Tensor*>& tensors);
};

struct BatcherOptions {
  int64_t max_len = 200;
  // The most rows that a batch may have; at least max_len.
  int64_t batch_tokens = 4096;
  // How many events ahead of an input the loss looks.
  int64_t window = 1;
};

// Turns a log's training events into batches of fixed capacity.
class Batcher {
 public:
  // The split's log must outlive this.
  Batcher(const Split& split, const BatcherOptions& options);

  // The inputs of an epoch. Every epoch has the same number.
  int64_t tokens_per_epoch() const { return tokens_per_epoch_; }
  Capacity capacity() const { return capacity_; }

  // Draws ceil(inputs / max_len) random crops from each history, shuffles them, and fills one batch
  // after another.
  std::vector<BatchPlan> PlanEpoch(Random random) const;

  // On the CPU.
  Batch Pack(std::span<const Crop> crops) const;

 private:
  std::vector<Crop> DrawCrops(Random& random) const;

  Split split_;
  BatcherOptions options_;
  int64_t tokens_per_epoch_ = 0;
  Capacity capacity_;
};

int64_t TokensIn(std::span<const Crop> crops);

}  // namespace reel
