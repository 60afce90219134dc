// The full softmax on the CPU, for a catalogue so small that a thread's scores stay in its cache.
#pragma once

#include "reel/ops/loss/loss_kernels.h"

namespace reel::internal {

struct BlockedLoss {
  LossTerms terms;
  Tensor states;
  // In the states' dtype.
  Tensor table;
  // Receives each row's weighted loss, [rows, 1].
  Tensor losses;
  // These two are written if they are defined.
  Tensor states_gradient;
  Tensor table_gradient;
};

bool SuitsBlocks(const Tensor& states, const LossTerms& terms);

void DifferentiateByBlocks(const BlockedLoss& loss);

}  // namespace reel::internal
