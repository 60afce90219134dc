#pragma once

#include "reel/train/adamw.h"

namespace reel {

namespace internal {
struct TableRows;
}  // namespace internal

// The gradient of some rows of a table. That of all others is zero.
struct RowGradient {
  Tensor ids;     // i32 [count]; a negative one is unused
  Tensor values;  // f32 [count, dim]
};

// The same gradient with each id once, at its first place, for a table of `table_rows`. The sums
// have a fixed order.
RowGradient MergeRows(const RowGradient& gradient, int64_t table_rows);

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
  Tensor Rows(const Tensor& ids) const;

  // No id may come up twice. `learning_rate` is one f32 on the device.
  void Step(const RowGradient& gradient, const Tensor& learning_rate);

  // Brings every row's decay up to date, so that the table itself can be read.
  void Settle();

  const Tensor& table() const { return table_; }

  // "rows.steps", "rows.decay", and for each row "rows.squares" and "rows.decayed". They share its
  // memory, and belong with the table as it is now, settled or not.
  TensorMap State() const { return state_; }
  // Copies such a state in. Unless it fits exactly, nothing changes.
  absl::Status SetState(const TensorMap& state);

 private:
  internal::TableRows View(const Tensor& ids) const;

  AdamWOptions options_;
  Tensor table_;
  Tensor steps_;
  // The sum of the steps' rates of decay since Settle, and how much of it each row has had.
  Tensor decay_;
  Tensor decayed_;
  Tensor squares_;
  TensorMap state_;
};

}  // namespace reel
