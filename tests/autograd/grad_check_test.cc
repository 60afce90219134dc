#include "reel/autograd/grad_check.h"

#include "reel/ops/conv/conv.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The identity, with a backward pass that multiplies by `slope`.
Tensor Identity(const Tensor& x, double slope) {
  Tensor y = x.Clone();
  Record("Identity", y, {x}, [slope](const Tensor& dy, Gradient& dx) { dx.Add(Scale(dy, slope)); });
  return y;
}

// The second layer starts at zero, which would hide any fault before it.
class TwoLayers : public Module {
 public:
  explicit TwoLayers(double slope) : slope_(slope) {}

  Tensor operator()(const Tensor& x) const {
    return second_(dropout_(Identity(first_(x), slope_)));
  }

 private:
  void Declare(Members& members) override {
    members.Add("first", first_);
    members.Add("second", second_);
  }

  double slope_;
  Linear first_{{.in = 3, .out = 4}};
  Dropout dropout_{0.3};
  Linear second_{{.in = 4, .out = 2, .bias = false, .weight_deviation = 0}};
};

REEL_TEST_ON_EACH_DEVICE(GradCheckTest);

TEST_P(GradCheckTest, PassesARightModuleWithDropoutAndLeavesItAsItWas) {
  TwoLayers module(1);
  const TensorMap before = module.Weights();
  const GradCheckResult result = GradCheck(module, RandomNormal({5, 3}));
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.elements_checked, 15 + 12 + 4 + 8);
  for (const auto& [name, weight] : module.Weights())
    EXPECT_EQ(weight.raw(), before.at(name).raw());
  EXPECT_THAT(before.at("second.weight").ToVector<float>(), Each(0));
}

TEST_P(GradCheckTest, FindsAFaultBehindAZeroLayer) {
  for (const double slope : {-1.0, 1.001, 0.0, std::nan("")}) {
    TwoLayers module(slope);
    EXPECT_THAT(
        GradCheck(module, RandomNormal({5, 3})).failures,
        ElementsAre(HasSubstr("input 0["),
                    ::testing::ContainsRegex(
                        R"(first.weight\[., .\]: the tape gives .*, finite differences give )"),
                    HasSubstr("first.bias[")));
  }
}

TEST_P(GradCheckTest, AGradientOfZerosFailsUnlessExpected) {
  Tensor x = RandomNormal({3});
  const auto constant = [&] { return Scale(x, 0); };
  EXPECT_THAT(GradCheckFunction(constant, {{"x", &x}}).failures,
              ElementsAre(HasSubstr("x: the gradient is zero throughout")));
  EXPECT_THAT(GradCheckFunction(constant, {{"x", &x}}, {.expect_zero = {"x"}}), Passes());
  EXPECT_THAT(GradCheckFunction([&] { return Silu(x); }, {{"x", &x}}, {.expect_zero = {"x"}}),
              Not(Passes()));
}

TEST_P(GradCheckTest, AnOpThatRecordsNothingFails) {
  Tensor x = RandomNormal({3});
  EXPECT_THAT(GradCheckFunction([&] { return x.Detach().Clone(); }, {{"x", &x}}).failures,
              ElementsAre(HasSubstr("the tape gives 0,")));
  EXPECT_THAT(GradCheckFunction([&] { return x; }, {}), Not(Passes()));
}

enum class Fault : uint8_t { kNone, kWrongSign, kMissingTerm, kDroppedAccumulation, kLeak };

// y[i] = x[i] * x[i] + x[i - 1], within each sequence of a column. Its backward pass has a fault.
Tensor SquarePlusPrevious(const Jagged& x, Fault fault) {
  const std::vector<double> in = x.values().ToVector<double>();
  const std::vector<int32_t> owners = x.segments().owners().ToVector<int32_t>();
  const auto follows = [=](int64_t i) { return i > 0 && owners[i] == owners[i - 1]; };
  Tensor y = Tabulate(std::ssize(in), 1, [&](int64_t i, int64_t) {
    return in[i] * in[i] + (follows(i) ? in[i - 1] : 0);
  });
  Record("SquarePlusPrevious", y, {x.values()}, [=](const Tensor& dy, Gradient& dx) {
    const std::span incoming = dy.span<const double>();
    const std::span out = dx.Overwrite().span<double>();
    for (int64_t i = 0; i < dy.size(); ++i) {
      out[i] = (fault == Fault::kWrongSign ? -2 : 2) * in[i] * incoming[i];
      if (fault == Fault::kMissingTerm || !(fault == Fault::kLeak ? i > 0 : follows(i))) continue;
      out[i - 1] = (fault == Fault::kDroppedAccumulation ? 0 : out[i - 1]) + incoming[i];
    }
  });
  return y;
}

GradCheckResult CheckWith(Fault fault, const std::vector<int64_t>& lengths,
                          const GradCheckOptions& options) {
  Tensor x = RandomJagged(lengths, 1).values();
  return GradCheckFunction([&] { return SquarePlusPrevious({x, SegmentsOf(lengths)}, fault); },
                           {{"x", &x}}, options);
}

TEST(PlantedFaultTest, EachIsFoundByElementAndByProjection) {
  for (const int64_t projections : {0, 2}) {
    const GradCheckOptions options = {.projections = projections};
    EXPECT_THAT(CheckWith(Fault::kNone, {3, 0, 7}, options), Passes());
    for (const Fault fault :
         {Fault::kWrongSign, Fault::kMissingTerm, Fault::kDroppedAccumulation}) {
      EXPECT_THAT(CheckWith(fault, {3, 0, 7}, options).failures,
                  ElementsAre(::testing::MatchesRegex(
                      R"(x\[., 0\]: the tape gives .*, finite differences give .*)")));
    }
    EXPECT_THAT(CheckWith(Fault::kLeak, {3, 0, 7}, options).failures,
                ElementsAre(HasSubstr("x[2, 0]: ")));
  }
}

TEST(PlantedFaultTest, ProjectionsFindOneWrongElementAmongMany) {
  EXPECT_THAT(CheckWith(Fault::kNone, {12345, 7000}, {.projections = 1}), Passes());
  EXPECT_THAT(CheckWith(Fault::kLeak, {12345, 7000}, {.projections = 1}).failures,
              ElementsAre(HasSubstr("x[12344, 0]: ")));
}

TEST_P(GradCheckTest, ComparesADevicesGradientsWithF64) {
  const DType narrowest = GetParam().is_cuda() ? DType::kBF16 : DType::kF32;
  for (const DType precision : {DType::kF32, narrowest}) {
    const GradCheckOptions options = {
        .projections = 1, .device = GetParam(), .precision = precision};
    DynamicConv conv({.dim = 64, .width = 4});
    EXPECT_THAT(GradCheck(options, conv, RandomJagged({30, 0, 70}, 64, 3)), Passes());

    // Right in f64, as a fault in a GPU's kernel would be.
    Tensor x = RandomNormal({4, 3});
    const auto faulty = [&] { return Identity(LayerNorm(x), x.dtype() == DType::kF64 ? 1 : 0.9); };
    EXPECT_THAT(
        GradCheckFunction(faulty, {{"x", &x}}, options).failures,
        ElementsAre(::testing::MatchesRegex(R"(x\[., .\]: b?f.. on c.* gives .*, f64 gives .*)")));
  }
}

TEST(ModuleTest, SetWeightsTakesAllOrNothing) {
  TwoLayers module(1);
  const Tensor bias = module.Weights()["first.bias"].Clone();
  TensorMap other = TwoLayers(1).Weights();
  EXPECT_THAT(other, ElementsAre(::testing::Key("first.bias"), ::testing::Key("first.weight"),
                                 ::testing::Key("second.weight")));
  const Tensor last = std::exchange(other["second.weight"], RandomNormal({2, 5}));
  EXPECT_THAT(Outcome(module.SetWeights(other)),
              HasSubstr("second.weight must be floats of shape [2, 4]"));
  EXPECT_EQ(Outcome(module.SetWeights({})), "parameter first.bias is missing");
  EXPECT_EQ(Outcome(module.SetWeights({{"third", last}})), "no parameter is named \"third\"");
  EXPECT_THAT(module.Weights()["first.bias"], IsIdenticalTo(bias));
  other["second.weight"] = last;
  EXPECT_EQ(Outcome(module.SetWeights(other)), "OK");
  EXPECT_THAT(module.Weights()["first.bias"], IsIdenticalTo(other["first.bias"]));
}

TEST(MatchersTest, TellNearFromFarAndRefuseNan) {
  const Tensor x = Tensor::Of<float>({10, 0});
  EXPECT_THAT(Tensor::Of<float>({10, 0.09F}),
              AllOf(IsNear(x, 0.01), Not(IsNear(x, 0.001)), Not(IsIdenticalTo(x))));
  EXPECT_THAT(Tensor::Of<float>({10, std::nanf("")}), Not(IsNear(x, 1e9)));
  EXPECT_THAT(x.Reshape({2, 1}), Not(IsNear(x, 1)));
}

}  // namespace
}  // namespace reel
