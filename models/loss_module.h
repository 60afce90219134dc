#pragma once

#include <string>
#include <vector>

#include "reel/autograd/module.h"
#include "reel/data/batch.h"
#include "reel/models/added_losses.h"
#include "reel/ops/elementwise/elementwise.h"

namespace reel {

// At least one scalar, each with its weight in it already.
struct Losses {
  Tensor Total() const {
    Tensor total;
    for (const NamedLoss& term : terms) total = total.defined() ? total + term.value : term.value;
    return total;
  }

  std::vector<NamedLoss> terms;
};

// What a TrainingStep minimises. Its parameters are all that is trained.
class LossModule : public Module {
 public:
  // Under a sampled softmax `listed_rows` are the item table's rows of `batch.listed`, and stand in
  // for it; see ItemEncoder::Over. Otherwise they are undefined.
  virtual Losses operator()(const Batch& batch, const Tensor& listed_rows) const = 0;
};

}  // namespace reel
