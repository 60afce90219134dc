#pragma once

#include <functional>
#include <string>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {

struct NamedLoss {
  std::string name;
  Tensor value;
};

// Adds a term to what training minimises, from inside a branch. `term` is called only in training.
// It returns a loss for each row, which is then averaged as the others are, or a scalar that is a
// mean over the batch already. Either has its weight in it.
//
//   AddLoss("balance", [&] { return 0.01 * Sum(MeanOfLiveRows(chosen) * MeanOfLiveRows(odds)); });
void AddLoss(const std::string& name, const std::function<Tensor()>& term);

// Collects those of this thread while it is the innermost in scope.
class AddedLosses {
 public:
  AddedLosses();
  ~AddedLosses();
  AddedLosses(const AddedLosses&) = delete;
  AddedLosses& operator=(const AddedLosses&) = delete;

  const std::vector<NamedLoss>& terms() const { return terms_; }

 private:
  friend void AddLoss(const std::string& name, const std::function<Tensor()>& term);

  AddedLosses* outer_;
  std::vector<NamedLoss> terms_;
};

}  // namespace reel
