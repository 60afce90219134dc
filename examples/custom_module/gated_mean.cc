#include "gated_mean.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/norm/norm.h"
#include "running_mean.h"

reel::Jagged GatedMean::Forward(const reel::Jagged& x) const {
  const reel::Jagged normed = LayerNorm(x);
  return x + project_(Sigmoid(gate_(normed)) * RunningMean(normed));
}
