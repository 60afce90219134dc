#pragma once

#include "reel/models/branch.h"
#include "reel/models/loss_term.h"

namespace reel {

// What a program adds to Reel's own branches and loss terms.
struct Parts {
  BranchFactories branches;
  LossFactories losses;
};

}  // namespace reel
