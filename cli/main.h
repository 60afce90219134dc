#pragma once

#include "reel/models/parts.h"

namespace reel {

// The whole `reel` program, with all of its commands. Returns its exit status.
//
//   int main(int argc, char** argv) {
//     return reel::Main(argc, argv, {.branches = {{"gate", reel::BranchOf<Gate>()}}});
//   }
//
// It takes over signals and the standard streams, so call it before any thread starts.
int Main(int argc, char** argv, Parts parts = {});

}  // namespace reel
