#pragma once

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"
#include "reel/ops/loss/loss.h"

namespace reel {

struct TopTargetOptions {
  // Tokens outside [0, vocab) are padding, and match nothing.
  int64_t vocab = 0;
  // How many tokens a row looks at. With 1, the targets are those of next-token prediction.
  int64_t window = 16;
};

// Token-order targets, in sparse form: row i ranks the tokens among tokens[i] to tokens[i + window
// - 1] by how soon each first occurs. One at distance d has a weight proportional to exp(-d), and a
// row's weights sum to 1 unless it has no token at all.
//
// `tokens` (i32) has the same sequences as `rows`, already shifted left by one. They may be longer,
// so that the last rows of a crop see past its end. The result has min(window, 24) entries a row,
// nearest first: the weights of any further ones would vanish in f32.
SparseTargets SparseTopTargets(const Segments& rows, const Jagged& tokens,
                               const TopTargetOptions& options);

class TopTargetEncoder : public Module {
 public:
  explicit TopTargetEncoder(const TopTargetOptions& options) : options_(options) {}

  SparseTargets operator()(const Segments& rows, const Jagged& tokens) const {
    return SparseTopTargets(rows, tokens, options_);
  }

 private:
  void Declare(Members& /*members*/) override {}

  TopTargetOptions options_;
};

}  // namespace reel
