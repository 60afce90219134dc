#include "reel/train/adamw.h"

#include "reel/core/graph.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/support.h"
#include "reel/train/row_adamw.h"

namespace reel {
namespace {

class Toy : public Module {
 private:
  void Declare(Members& members) override {
    members.Add("vector", vector_);
    members.AddTable("table", table_);
    members.Add("matrix", matrix_);
  }

  Tensor vector_ = RandomNormal({15});
  Tensor table_ = RandomNormal({5, 3});
  Tensor matrix_ = RandomNormal({3, 5});
};

// The published update of one value, whose loss is its square times `pull`.
double PlainAdamW(double value, double pull, double decay, const std::vector<double>& rates) {
  double mean = 0;
  double square = 0;
  double step = 0;
  for (const double rate : rates) {
    const double gradient = 2 * value * pull;
    mean = 0.9 * mean + 0.1 * gradient;
    square = 0.98 * square + 0.02 * gradient * gradient;
    ++step;
    value -= rate * (decay * value + mean / (1 - std::pow(0.9, step)) /
                                         (std::sqrt(square / (1 - std::pow(0.98, step))) + 1e-8));
  }
  return value;
}

REEL_TEST_ON_EACH_DEVICE(AdamWTest);

TEST_P(AdamWTest, MatchesThePlainUpdateAndSparesVectorsTheDecay) {
  const std::vector<double> rates = {0.01, 0.1, 0.05, 0.2};
  Toy toy;
  const Tensor pulls = RandomNormal({15});
  TensorMap expected;
  for (const auto& [name, weight] : toy.Weights()) {
    const std::vector<double> start = weight.ToVector<double>();
    const double decay = name == "vector" ? 0 : 0.5;
    expected[name] = Tabulate(15, 1, [&](int64_t i, int64_t) {
                       return PlainAdamW(start[i], pulls.ToVector<double>()[i], decay, rates);
                     }).Reshape(weight.shape());
  }

  AdamW optimizer(toy, {.weight_decay = 0.5});
  for (const double rate : rates) {
    Tape tape;
    optimizer.Watch(tape);
    Tensor sum = Tensor::Zeros({15}, DType::kF32);
    for (const auto& [name, weight] : toy.Weights()) sum = sum + (weight * weight).Reshape({15});
    tape.Backward(sum, pulls);
    optimizer.Step(rate);
  }
  for (const auto& [name, weight] : toy.Weights())
    EXPECT_THAT(weight, IsNear(expected[name], 1e-5)) << name;
}

TEST_P(AdamWTest, RowsMatchThePlainUpdateWithEveryRowDecayingInEveryStep) {
  constexpr int64_t kRows = 6;
  constexpr int64_t kDim = 37;
  const std::vector<std::vector<int32_t>> steps = {{4, -1, 0}, {0, 1, 2}, {-1, -1, 2}, {2, 4, 0}};
  const Tensor table = RandomNormal({kRows, kDim});
  std::vector<double> plain = table.ToVector<double>();
  const auto plain_rows = [&](const std::vector<int32_t>& ids) {
    return Tabulate(std::ssize(ids), kDim, [&](int64_t place, int64_t col) {
      return ids[place] < 0 ? 0 : plain[ids[place] * kDim + col];
    });
  };
  std::array<double, kRows> squares = {};
  RowAdamW optimizer(table, {.weight_decay = 0.5});
  double count = 0;
  for (const std::vector<int32_t>& ids : steps) {
    EXPECT_THAT(optimizer.Rows(Tensor::Of(ids)), IsNear(plain_rows(ids), 1e-5));
    const double rate = 0.1 * ++count;
    const Tensor gradients = RandomNormal({3, kDim});
    optimizer.Step({Tensor::Of(ids), gradients}, Tensor::Full({}, rate, DType::kF32));

    for (double& value : plain) value *= std::exp(-rate * 0.5);
    for (int64_t place = 0; place < 3; ++place) {
      const int32_t id = ids[place];
      if (id < 0) continue;
      const std::vector<double> row = gradients.Rows(place, place + 1).ToVector<double>();
      squares[id] = 0.98 * squares[id] +
                    0.02 * SumOver(kDim, [&](int64_t col) { return row[col] * row[col]; }) / kDim;
      const double size = std::sqrt(squares[id] / (1 - std::pow(0.98, count))) + 1e-8;
      for (int64_t col = 0; col < kDim; ++col) plain[id * kDim + col] -= rate * row[col] / size;
    }
  }
  RowAdamW twin(table.Clone(), {});
  ASSERT_EQ(Outcome(CopyState(optimizer.State(), twin.State())), "OK");
  twin.Settle();
  optimizer.Settle();
  EXPECT_THAT(twin.table(), IsIdenticalTo(table));
  EXPECT_THAT(table, IsNear(plain_rows({0, 1, 2, 3, 4, 5}), 1e-5));
  EXPECT_THAT(optimizer.Rows(Tensor::Of<int32_t>({3})), IsIdenticalTo(table.Rows(3, 4)));
}

// Parameters by name, each of which may be any handle.
struct Named : Module {
  TensorMap tensors;

 private:
  void Declare(Members& members) override {
    for (auto& [name, tensor] : tensors) members.Add(name, tensor);
  }
};

Tensor Ones(const Shape& shape) { return Tensor::Full(shape, 1, DType::kF32); }

void Differentiate(const AdamW& optimizer, const std::function<Tensor()>& loss) {
  Tape tape;
  optimizer.Watch(tape);
  tape.Backward(loss());
}

// A first step moves each weight by the rate, against its gradient.
auto AllAt(float value) { return Each(::testing::FloatNear(value, 1e-5)); }

TEST_P(AdamWTest, TiedParametersAndEarlierHandlesFollowTheSteps) {
  const Tensor weight = Ones({2, 3});
  const Tensor undeclared = weight.Reshape({6});
  Named module;
  module.tensors = {{"a", weight.Rows(0, 1)}, {"b", weight}, {"c", weight}};
  AdamW first(module, {});
  const AdamW second(module, {});
  Differentiate(first, [&] { return 3 * Sum(undeclared) - Sum(module.tensors["c"]); });
  first.Step(0.1);
  for (const auto& [name, tensor] : module.tensors)
    EXPECT_THAT(tensor.ToVector<float>(), AllAt(0.9)) << name;
  EXPECT_THAT(undeclared.ToVector<float>(), AllAt(0.9));
  EXPECT_EQ(first.State().size(), 3);
}

TEST_P(AdamWTest, ViewsOfOneTensorAreParametersOfTheirOwn) {
  const Tensor all = Ones({2, 3});
  Named module;
  module.tensors = {{"left", all.Columns(0, 1)}, {"middle", all.Columns(1, 2)}};
  AdamW optimizer(module, {});
  Differentiate(optimizer, [&] { return Sum(all) - 2 * Sum(module.tensors["left"]); });
  optimizer.Step(0.5);
  EXPECT_THAT(all.ToVector<float>(),
              ::testing::Pointwise(::testing::FloatNear(1e-5), {1.5, 0.5, 1.0, 1.5, 0.5, 1.0}));
  module.tensors["across"] = all.Rows(0, 1);
  EXPECT_THAT([&] { AdamW(module, {}); }, Fails("share only some of their elements"));
}

TEST_P(AdamWTest, ReplacingAParameterThrowsWhileAnOptimizerHoldsIt) {
  Named module;
  Tensor& weight = module.tensors["w"] = Ones({2});
  {
    const AdamW optimizer(module, {});
    EXPECT_THAT([&] { weight = Ones({2}); }, Fails("an optimizer holds w"));
    weight = weight.To(DType::kF32);
    Tensor handle = weight;
    handle = handle * 2;
    EXPECT_THAT(GradCheckModule(module, [&] { return weight * weight; }, {}), Passes());
    EXPECT_THAT([&] { weight = handle; }, Fails("an optimizer holds w"));
    const auto differentiate = [&] { Differentiate(optimizer, [&] { return Sum(weight); }); };
    std::swap(weight, handle);
    EXPECT_THAT(differentiate, Fails("an optimizer holds w"));
    std::swap(weight, handle);
    differentiate();
  }
  weight = Ones({3});
  EXPECT_EQ(weight.size(), 3);
}

TEST_P(AdamWTest, AModuleMayMoveUnderItsOptimizer) {
  auto first = std::make_unique<Linear>(LinearOptions{.in = 1, .out = 1});
  AdamW optimizer(*first, {});
  Linear moved = std::move(*first);
  first.reset();
  const double before = moved.bias().Item();
  Differentiate(optimizer, [&] { return moved(Ones({1, 1})); });
  optimizer.Step(0.5);
  EXPECT_NEAR(moved.bias().Item(), before - 0.5, 1e-5);
  const Linear other({.in = 1, .out = 1});
  EXPECT_THAT([&] { moved = other; }, Fails("an optimizer holds weight"));
}

TEST_P(AdamWTest, GradientsAddUpUntilAStepUsesThem) {
  Named module;
  const Tensor weight = module.tensors["w"] = Ones({2});
  module.tensors["unused"] = Ones({1});
  AdamW optimizer(module, {});
  const auto pass = [&](double factor) {
    Differentiate(optimizer, [&] { return factor * Sum(weight); });
  };
  const auto gradient = [&] { return optimizer.Gradients()[0].ToVector<float>()[0]; };
  EXPECT_THAT([&] { optimizer.Step(0.1); }, Fails("there are no new gradients"));
  pass(1);
  pass(2);
  EXPECT_EQ(gradient(), 3);
  optimizer.Step(0.1);
  EXPECT_THAT([&] { optimizer.Step(0.1); }, Fails("there are no new gradients"));
  pass(5);
  EXPECT_EQ(gradient(), 5);
  optimizer.DiscardGradients();
  pass(7);
  EXPECT_EQ(gradient(), 7);
  EXPECT_THAT(optimizer.Unreached(), ElementsAre("unused"));
}

TEST_P(AdamWTest, SoDoLargeOnesAndThoseThatOnlySomePassesReach) {
  Named module;
  const Tensor large = module.tensors["large"] = Ones({1100, 1000});
  const Tensor small = module.tensors["small"] = Ones({2});
  const AdamW optimizer(module, {});
  Differentiate(optimizer, [&] { return Sum(large) + Sum(small); });
  Differentiate(optimizer, [&] { return Sum(large.Columns(0, 500)); });
  Differentiate(optimizer, [&] { return Sum(small.Rows(0, 1)); });
  EXPECT_EQ(Sum(optimizer.Gradients()[0]).Item(), 1'100'000 + 550'000 + 3);
}

TEST_P(AdamWTest, AGraphAccumulatesAndClipsInEachReplay) {
  Named module;
  const Tensor weight = module.tensors["w"] = Ones({4});
  AdamW optimizer(module, {});
  const Tensor rate = Tensor::Full({}, 0.1, DType::kF32);
  Tensor norm;
  const Graph graph([&] {
    for (const double factor : {1, 2})
      Differentiate(optimizer, [&] { return factor * Sum(weight); });
    norm = ClipByNorm(optimizer.Gradients(), 1);
    optimizer.Step(rate);
  });
  for (int replay = 0; replay < 3; ++replay) graph.Replay();
  EXPECT_EQ(norm.Item(), 6);
  EXPECT_THAT(optimizer.Gradients()[0].Rows(0, 4).ToVector<float>(), AllAt(0.5));
  EXPECT_THAT(weight.ToVector<float>(), AllAt(0.7));
}

TEST_P(AdamWTest, ClippingScalesAllGradientsAlikeOrNone) {
  const std::vector<Tensor> gradients = {RandomNormal({10'001}), Ones({0}), RandomNormal({7, 3})};
  const Tensor last = gradients[2].Clone();
  const double norm = std::sqrt((Sum(gradients[0] * gradients[0]) + Sum(last * last)).Item());
  EXPECT_NEAR(ClipByNorm(gradients, 2 * norm).Item(), norm, 1e-5 * norm);
  EXPECT_THAT(gradients[2], IsIdenticalTo(last));
  ClipByNorm(gradients, norm / 4);
  EXPECT_THAT(gradients[2], IsNear(last / 4, 1e-5));
  EXPECT_NEAR(ClipByNorm(gradients, norm).Item(), norm / 4, 1e-5 * norm);
}

TEST_P(AdamWTest, GroupsHaveTheirOwnOptionsAndTheRestIsFrozen) {
  Named module;
  for (const char* name : {"a.0.w", "a.1.w", "ab", "c"}) module.tensors[name] = Ones({1, 2500});
  const std::vector<Parameter> all = module.Parameters();
  AdamW optimizer({{Matching(all, {"a.*.w"}), {.lr_scale = 2}},
                   {Except(all, {"a", "c"}), {.weight_decay = 1}}});
  Differentiate(optimizer, [&] {
    return Sum(module.tensors["a.1.w"] + module.tensors["ab"] + module.tensors["c"]);
  });
  optimizer.Step(0.1);
  for (const auto& [name, value] :
       {std::pair("a.0.w", 1.0F), {"a.1.w", 0.8F}, {"ab", 0.8F}, {"c", 1.0F}})
    EXPECT_THAT(module.tensors[name].ToVector<float>(), AllAt(value)) << name;
  EXPECT_THAT([&] { Matching(all, {"b"}); }, Fails("none matches"));
  EXPECT_THAT([&] { AdamW({{all, {}}, {Matching(all, {"c"}), {}}}); },
              Fails("but not their options"));
}

TEST_P(AdamWTest, MergingSumsTheRowsOfAnIdAtItsFirstPlace) {
  const RowGradient merged =
      MergeRows({Tensor::Of<int32_t>({7, -1, 2, 7, 9, 2, 7}), RowNumbers(7)}, 10);
  EXPECT_THAT(merged.ids.ToVector<int32_t>(), ElementsAre(7, -1, 2, -1, 9, -1, -1));
  EXPECT_THAT(merged.values.ToVector<float>(), ElementsAre(9, 0, 7, 0, 4, 0, 0));
}

}  // namespace
}  // namespace reel
