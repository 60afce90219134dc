#pragma once

#include "reel/models/branch.h"
#include "reel/models/loss_term.h"

namespace reel {

// What a program adds to Reel's own branches and loss terms. One with a built-in name replaces
// that.
struct Parts {
  BranchFactories branches;
  LossFactories losses;
};

// The whole `reel` program, with all of its commands. Returns its exit status.
//
//   int main(int argc, char** argv) {
//     return reel::Main(argc, argv, {.branches = {{"gate", reel::BranchOf<Gate>()}}});
//   }
//
// It takes over signals and the standard streams, so call it before any thread starts.
int Main(int argc, char** argv, Parts parts = {});

}  // namespace reel
