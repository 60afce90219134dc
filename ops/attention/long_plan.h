// How the long kernels share out their work.
//
// A task is one head of a strip of consecutive rows, whichever sequences they belong to. The blocks
// take tasks in turn until none is left. Who takes which changes no result, but the order decides
// the speed: the strips of a sequence come together, so that they find the rows that they meet in
// L2, and long sequences and long walks come first, so that all blocks end at about the same time.
#pragma once

#include "reel/ops/attention/attention_kernels.h"

namespace reel::internal {

struct alignas(16) Strip {
  int first;
  // How many rows its walk spans, from its own outwards. That includes all of its own.
  int span;
  // How many of those that follow its own are other targets, which none of its rows meets.
  int unmet;
};

// Worked out on the GPU, since the host does not know the lengths of the sequences.
class LongPlan {
 public:
  LongPlan(CudaContext& context, const Attention& attention, Role role, int strip_rows);

  struct View {
    int strips;
    // In the order in which they are taken, each for all heads.
    Strip* order;
    // For all rows of all strips.
    Reach<int>* reaches;
    // How many tasks have been taken, beyond the one that each block begins with.
    int* taken;
  };

  const View& view() const { return view_; }

 private:
  Tensor memory_;
  View view_;
};

}  // namespace reel::internal
