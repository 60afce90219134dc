#pragma once

#include "reel/train/adamw.h"

namespace reel {

// AdamW for a table of which a step uses few rows, at a cost that does not depend on the others. It
// has no momentum, and one mean square for each row, which moves only when the row does. A row's
// weight decay is made up when it is next used.
//
//   Tape tape;
//   const Tensor rows = optimizer.Rows(ids);
//   tape.Watch(rows);
//   tape.Backward(Loss(rows));
//   optimizer.Step({ids, tape.GradientOf(rows)}, learning_rate);
class RowAdamW {
 public:
  // `table` is f32, and is changed in place. options.beta1 is not read.
  RowAdamW(const Tensor& table, const AdamWOptions& options);

  // A copy of the rows `ids`, with their decay up to date. A negative id gives zeros.
  Tensor Rows(const Tensor& ids) const { return DecayedRows(buffers_, ids); }

  // No id may come up twice. `learning_rate` is one f32 on the device.
  void Step(const RowGradient& gradient, const Tensor& learning_rate) {
    RowAdamWUpdate(options_, learning_rate, buffers_, gradient);
  }

  // Brings every row's decay up to date, so that the table itself can be read.
  void Settle() { SettleDecay(buffers_); }

  const Tensor& table() const { return buffers_.table; }
  bool frozen() const { return options_.lr_scale == 0; }

  // "rows.steps", "rows.decay", and for each row "rows.squares" and "rows.decayed". They share its
  // memory, and belong with the table as it is now, settled or not.
  TensorMap State() const;

 private:
  AdamWOptions options_;
  RowAdamWBuffers buffers_;
};

}  // namespace reel
