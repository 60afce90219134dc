#include "reel/models/repeat_term.h"

#include <vector>

#include "reel/data/item_priors.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/lists/lists.h"

namespace reel {
namespace {

constexpr int64_t kHidden = 16;
constexpr int64_t kInputs = int64_t{kHabitFacts} + kItemPriors;

Tensor RuleOfThumb() {
  std::vector<float> slopes(kInputs);
  slopes[kIsHabit] = 3;
  slopes[kLogCount] = 0.7F;
  slopes[kMiddleCount] = 1;
  slopes[kLogStepsSince] = -0.3F;
  return Tensor::Of(slopes);
}

}  // namespace

RepeatTerm::RepeatTerm(int64_t dim)
    : slopes_(RuleOfThumb()),
      from_facts_({.in = kInputs, .out = kHidden}),
      from_query_({.in = dim, .out = kHidden, .bias = false, .weight_deviation = 0}),
      out_({.in = kHidden, .out = 1, .bias = false, .weight_deviation = 0}) {}

Tensor RepeatTerm::operator()(const Tensor& queries, const Jagged& facts,
                              const Tensor& priors) const {
  const DType dtype = SumType(queries.dtype());
  const Tensor given = facts.values().To(dtype);
  const Tensor inputs = Concat(
      {given, priors.defined() ? priors : Tensor::Zeros({given.rows(), kItemPriors}, dtype)}, 1);
  const Tensor moods = RepeatEach(Cast(from_query_(queries), dtype), facts.segments());
  const Tensor term =
      ApplyLinear(inputs, slopes_.Reshape({1, kInputs})) + out_(Silu(from_facts_(inputs) + moods));
  return term * given.Columns(kIsHabit, kIsHabit + 1);
}

void RepeatTerm::Declare(Members& members) {
  members.Add("slopes", slopes_);
  members.Add("from_facts", from_facts_);
  members.Add("from_query", from_query_);
  members.Add("out", out_);
}

}  // namespace reel
