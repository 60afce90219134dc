// Matrix products whose right factor is narrow or shallow and fits the cache, as in a small model.
// oneDNN takes too long over starting and copying for such a product to repay it.
#pragma once

#include "reel/ops/internal/gemm.h"

namespace reel::internal {

// out = start + a b. `start` may be out itself, one row with a stride of 0, or null for zeros.
struct SmallProduct {
  // The product that gives only some of the result, and the one that sums only some of the terms.
  SmallProduct Part(RowRange rows, RowRange cols) const;
  SmallProduct Terms(RowRange depths) const;

  GemmSize size;
  HostBlock<const float> a;
  HostBlock<const float> b;
  HostBlock<float> out;
  HostBlock<const float> start = {};
};

// Whether a size, and the processor, suit what follows.
bool SuitsSmallGemm(GemmSize size);

// On the calling thread. An element's bits are the same in whichever part it is computed.
void SmallGemm(const SmallProduct& product);

}  // namespace reel::internal
