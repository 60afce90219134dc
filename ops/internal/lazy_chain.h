#pragma once

#include <cstdint>
#include <optional>

#include "reel/ops/lazy/lazy.h"

namespace reel::internal {

// The ops that a Lazy has put off, in the order in which they run.
struct Chain {
  enum class Stage : uint8_t { kInput, kNorm, kSilu, kFactor, kDropout, kLinear, kEnd };

  // The chain of `lazy`, ready for ops from stage `first` to stage `last`. If it is already past
  // `first`, it runs, and begins anew from the result.
  static Chain& Extend(Lazy& lazy, Stage first, Stage last);
  static Chain& Extend(Lazy& lazy, Stage stage) { return Extend(lazy, stage, stage); }

  static Stage Reached(const Lazy& lazy) {
    return lazy.chain_ ? lazy.chain_->reached : Stage::kInput;
  }

  Tensor Run() const;

  Tensor x;
  std::optional<double> norm_epsilon;
  bool silu = false;
  Tensor factor;
  // In place of the three above.
  bool swiglu = false;
  std::optional<double> dropout_rate;

  Tensor weight;
  Tensor bias;
  // At most one of these two.
  bool silu_after = false;
  Tensor residual;

  Stage reached = Stage::kInput;
};

// Which parts of a chain the kernels can take: its norm, its linear layer with the steps between
// the two, and its end. The first and the last count only together with the layer.
bool FusesNorm(const Tensor& x, double epsilon);
bool FusesLinear(const Chain& chain);
bool FusesEnd(const Chain& chain);

// A chain of which they take everything, as one op.
Tensor FusedLinear(const Chain& chain);

// The same on the CPU, where only a single row outside training gains by it.
bool FusesOneRow(const Chain& chain);
Tensor FusedOneRow(const Chain& chain);

}  // namespace reel::internal
