#pragma once

#include "reel/data/habits.h"
#include "reel/ops/linear/linear.h"

namespace reel {

// What a model adds to the logit of an item that the user has had. It is linear in how often and
// how lately that was, plus a small network over the same facts, the item's priors and the user's
// query. It starts as a rule of thumb, which a small log has no need to unlearn.
class RepeatTerm : public Module {
 public:
  explicit RepeatTerm(int64_t dim);

  // [entries, 1] in f32 or f64, and zero where an entry is no habit. `facts` has a sequence for
  // each of `queries`, whose elements are about 1 in size. `priors` [entries, kItemPriors] may be
  // undefined.
  Tensor operator()(const Tensor& queries, const Jagged& facts, const Tensor& priors) const;

 private:
  void Declare(Members& members) override;

  Tensor slopes_;
  Linear from_facts_;
  Linear from_query_;
  Linear out_;
};

}  // namespace reel
