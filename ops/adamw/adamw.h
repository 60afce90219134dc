// The updates behind AdamW and RowAdamW, which train/ has as optimizers. Each changes its buffers
// in place. A learning rate is one f32 on their device, and `steps` one i64 that counts the
// updates.
#pragma once

#include <vector>

#include "reel/core/tensor.h"

namespace reel {

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.98;
  double epsilon = 1e-8;
  // Applies to matrices and tables, not to vectors.
  double weight_decay = 0;
  // Multiplies the learning rate.
  double lr_scale = 1;

  // Throws if a value is out of its range.
  void RequireUsable() const;
};

// Some consecutive f32 weights, which stay where they are.
struct AdamWRun {
  Tensor values;
  // Where their gradients and moments begin in the flat buffers.
  int64_t offset = 0;
  // Their place among the plan's options.
  int32_t group = 0;
  bool decays = false;
};

// What lets one launch reach many tensors.
class AdamWPlan {
 public:
  AdamWPlan() = default;
  // On the current device.
  AdamWPlan(std::vector<AdamWRun> runs, const std::vector<AdamWOptions>& groups);

  // The last three are the flat buffers.
  void Update(const Tensor& learning_rate, const Tensor& steps, const Tensor& gradients,
              const Tensor& means, const Tensor& squares) const;
  // Copies the values that lie within the size of `flat` to their offsets there, in its dtype.
  void CopyValuesTo(const Tensor& flat) const;

 private:
  // They rise by offset.
  std::vector<AdamWRun> runs_;
  // The bytes of structs that the kernels read.
  Tensor tiles_;
  Tensor groups_;
};

// Scales all `gradients` alike and in place, so that their joint Euclidean norm is at most `most`.
// They are contiguous f32 on one device. Returns the norm that they had, as one f32 there.
Tensor ClipByNorm(const std::vector<Tensor>& gradients, double most);

// The gradient of some rows of a table. That of all others is zero.
struct RowGradient {
  Tensor ids;     // i32 [count]; a negative one is unused
  Tensor values;  // f32 [count, dim]
};

// The same gradient with each id once, at its first place, for a table of `table_rows`. The sums
// have a fixed order.
RowGradient MergeRows(const RowGradient& gradient, int64_t table_rows);

// A table whose rows catch up on their weight decay when they are used.
struct RowAdamWBuffers {
  Tensor table;  // f32 [rows, dim]
  Tensor steps;
  // i64: the sum of the steps' rates of decay since SettleDecay, and how much of it each row has
  // had.
  Tensor decay;
  Tensor decayed;
  Tensor squares;  // f32 [rows]
};

// A copy of the rows `ids`, with their decay up to date. A negative id gives zeros.
Tensor DecayedRows(const RowAdamWBuffers& buffers, const Tensor& ids);
// No id may come up twice.
void RowAdamWUpdate(const AdamWOptions& options, const Tensor& learning_rate,
                    const RowAdamWBuffers& buffers, const RowGradient& gradient);
// Brings the decay of all rows up to date.
void SettleDecay(const RowAdamWBuffers& buffers);

}  // namespace reel
