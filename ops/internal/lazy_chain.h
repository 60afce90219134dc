#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include <absl/functional/function_ref.h>

#include "reel/ops/internal/row_steps.h"
#include "reel/ops/lazy/lazy.h"

namespace reel::internal {

// The ops that a Lazy has put off, in the order in which they run.
struct Chain {
  enum class Stage : uint8_t { kInput, kNorm, kSilu, kFactor, kDropout, kLinear, kEnd };

  // The steps before the linear layer, and their result once a kernel has been told to write it.
  struct Prepared {
    RowSteps steps;
    Tensor rows;
  };

  // The chain of `lazy`, ready for ops from stage `first` to stage `last`. If it is already past
  // `first`, a new one begins from its result.
  static Chain& Extend(Lazy& lazy, Stage first, Stage last);
  static Chain& Extend(Lazy& lazy, Stage stage) { return Extend(lazy, stage, stage); }

  static Stage Reached(const Lazy& lazy) {
    return lazy.chain_ ? lazy.chain_->reached : Stage::kInput;
  }

  // Returns the value of `lazy`, and the SiLU of its product with `weight`, from shared kernels.
  // Both must then go into one op, which gives each a gradient. If `accepts(rows like the first)`
  // is false or the kernels cannot take them, the second is undefined.
  static std::pair<Jagged, Tensor> WithHidden(Lazy lazy, const Tensor& weight,
                                              absl::FunctionRef<bool(const Tensor&)> accepts);

  // Uses the chain up. If `next` will take the result, it may be prepared along the way.
  Tensor Run(Chain* next = nullptr);

  // The input, or a chain that ends in a linear layer and has yet to compute it.
  Tensor x;
  std::unique_ptr<Chain> source;

  std::optional<double> norm_epsilon;
  bool silu = false;
  Tensor factor;
  // In place of the three above.
  bool swiglu = false;
  std::optional<double> dropout_rate;
  std::optional<Prepared> prepared;

  Tensor weight;
  Tensor bias;
  // At most one of these two.
  bool silu_after = false;
  Tensor residual;

  Stage reached = Stage::kInput;
};

// As in "Silu+Dropout+Linear+Add".
std::string NameOf(const Chain& chain);
// Those before the layer, or all if there is none. It draws the noise.
RowSteps StepsOf(const Chain& chain);

// Which parts of a chain a GPU's kernels can take: its norm, its residual, and all the rest.
bool FusesNorm(const Chain& chain);
bool FusesResidual(const Chain& chain);
bool FusesRest(const Chain& chain);

// A chain of which they take everything, as one op.
Tensor Fused(const Chain& chain, Chain* next);
// The same for one without an end other than a SiLU, as Chain::WithHidden returns it.
std::pair<Tensor, Tensor> FusedWithRows(const Chain& chain);

// Whether it has a layer, and all of it is f32 on the CPU. Anything that the separate ops would
// refuse is left for them to report.
bool IsLayerInHostFloats(const Chain& chain);

// Such a chain as one op, for a single row outside training, and for many rows.
bool FusesOneRow(const Chain& chain);
Tensor FusedOneRow(const Chain& chain);
bool FusesTiles(const Chain& chain);
Tensor FusedTiles(const Chain& chain);

}  // namespace reel::internal
