#pragma once

#include <cstdint>
#include <optional>

#include "reel/autograd/grad_check.h"
#include "reel/models/branch.h"

namespace reel {

struct CheckBranchOptions {
  // The model's width. By default it is one at which the branch runs, and its parameters' sizes are
  // tried first.
  int64_t dim = 0;
  // The longest sequence that is tried. It must not exceed the max_len that the branch was made
  // for.
  int64_t max_len = 12;
  uint64_t seed = 1;
  // Without them gradients are not checked, which suits a branch that calls Detach on purpose.
  std::optional<GradCheckOptions> gradients = GradCheckOptions{.most_elements = 64};
};

// Tests all that the model relies on, with random parameters and under the current context:
//
//   EXPECT_THAT(CheckBranch(branch), Passes());
//
// No row may depend on a later row, on another sequence or on a spare row, and spare rows must stay
// finite. If the branch is incremental, any way of streaming a history must give what the whole
// does. Its gradients, and those of any losses that it adds, must pass GradCheck. Each failure
// starts with the rule that is broken. The branch keeps its parameters' values.
GradCheckResult CheckBranch(Branch& branch, const CheckBranchOptions& options = {});

}  // namespace reel
