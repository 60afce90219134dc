#include "reel/ops/attention/attention.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/support.h"
#include "reel/train/adamw.h"

namespace reel {
namespace {

// Differentiates sum(tanh(x) * factor), with `meddle` between the passes.
Tensor GradientAfter(
    const std::function<void(const Tensor& factor, const Tensor& hidden)>& meddle) {
  const Tensor x = Tensor::Of<float>({1, -2, 3});
  const Tensor factor = Tensor::Of<float>({4, 5, 6});
  Tape tape;
  tape.Watch(x);
  const Tensor hidden = Tanh(x);
  const Tensor loss = Sum(hidden * factor);
  meddle(factor, hidden);
  tape.Backward(loss);
  return tape.GradientOf(x);
}

REEL_TEST_ON_EACH_DEVICE(InPlaceTest);

TEST_P(InPlaceTest, ChangingASavedTensorNamesTheOp) {
  const std::vector<std::function<void(const Tensor&)>> changes = {
      &Tensor::SetZero, [](const Tensor& t) { t.MarkChanged(); },
      [](const Tensor& t) { t.AddFrom(t.Clone()); },
      [](const Tensor& t) { t.Rows(1, 2).CopyFrom(Tensor::Of<float>({9})); }};
  for (const auto& change : changes) {
    EXPECT_THAT(
        [&] { GradientAfter([&](const Tensor& factor, const Tensor&) { change(factor); }); },
        Fails("the backward pass of Multiply: it saved f32[3]"));
  }
}

TEST_P(InPlaceTest, ReadingAnIntermediateChangesNothing) {
  const Tensor expected = GradientAfter([](const Tensor&, const Tensor&) {});
  const auto read = [](const Tensor& factor, const Tensor& hidden) {
    EXPECT_EQ(factor.ToVector<double>().size(), 3);
    EXPECT_LT(Sum(hidden * hidden).Item(), 3);
    hidden.Clone().SetZero();
    EXPECT_GT(hidden.To(Device::Cpu()).span<float>()[0], 0);
  };
  EXPECT_THAT(GradientAfter(read), IsIdenticalTo(expected));
}

TEST(InPlaceOnCpuTest, AWriteThroughASpanCounts) {
  EXPECT_THAT(
      [] {
        GradientAfter([](const Tensor& factor, const Tensor&) { factor.span<float>()[2] = 0; });
      },
      Fails("Multiply: it saved f32[3] on cpu, which has since been changed in place"));
}

TEST_P(InPlaceTest, ChangingAResultNamesTheOpThatMadeIt) {
  const Tensor x = RandomNormal({3});
  Tape tape;
  tape.Watch(x);
  const Tensor y = x + x;
  y.SetZero();
  EXPECT_THAT([&] { tape.Backward(Sum(y)); }, Fails("Add: its result has since been changed"));
}

TEST_P(InPlaceTest, SavedIdsCountToo) {
  const Tensor table = RandomNormal({3, 2});
  const Tensor ids = Tensor::Of<int32_t>({2, 1});
  Tape tape;
  tape.Watch(table);
  const Tensor loss = Sum(GatherRows(table, ids));
  ids.SetZero();
  EXPECT_THAT([&] { tape.Backward(loss); }, Fails("GatherRows: it saved i32[2]"));
  EXPECT_THAT([&] { tape.GradientOf(table); }, Fails("Backward failed"));
}

TEST_P(InPlaceTest, SoDoInputsThatOnlyThreadsOrDeferredWorkRead) {
  const DType dtype = GetParam().is_cuda() ? DType::kBF16 : DType::kF32;
  Context context({.device = GetParam(), .precision = dtype, .threads = 2});
  const ContextScope scope(context);
  const Tensor weight = RandomNormal({64, 64});
  const Jagged x(RandomNormal({400, 64}).To(dtype), SegmentsOf({200, 200}));
  const std::string attention =
      GetParam().is_cuda() ? "CausalAttention (short)" : "CausalAttention";
  for (const bool attend : {false, true}) {
    Tape tape;
    tape.Watch(weight);
    const Jagged y = x.With(ApplyLinear(attend ? x.values().Clone() : x.values(), weight));
    const Tensor loss = Sum((attend ? CausalAttention(y, x, y, {}) : y).values());
    x.values().MarkChanged();
    EXPECT_THAT([&] { tape.Backward(loss); },
                Fails((attend ? attention : "Linear") + ": it saved"));
  }
}

TEST_P(InPlaceTest, AnOptimizersStepBetweenThePassesCounts) {
  Linear layer({.in = 2, .out = 2});
  AdamW optimizer(layer, {});
  {
    Tape earlier;
    optimizer.Watch(earlier);
    earlier.Backward(Sum(layer(RandomNormal({3, 2}))));
  }
  Tape tape;
  optimizer.Watch(tape);
  const Tensor loss = Sum(layer(layer(RandomNormal({3, 2}))));
  optimizer.Step(0.1);
  EXPECT_THAT([&] { tape.Backward(loss); }, Fails("Linear: it saved f32[2, 2]"));
}

TEST_P(InPlaceTest, WhatNoOpStillNeedsMayChange) {
  const Tensor x = Tensor::Of<float>({1, 2});
  const Tensor gradient = x.EmptyLike();
  const Tensor factors = Tensor::Zeros({4}, DType::kF32);
  const Tensor shift = x.Clone();
  const Tensor seed = x.EmptyLike();
  Tape tape;
  tape.Watch(x, gradient);
  factors.Rows(0, 2).CopyFrom(Tensor::Of<float>({3, 4}));
  const Tensor y = x * factors.Rows(0, 2) + shift;
  factors.Rows(2, 4).SetZero();
  shift.SetZero();
  gradient.SetZero();
  seed.CopyFrom(Tensor::Of<float>({1, 10}));
  tape.Backward(y, seed);
  EXPECT_THAT(gradient.ToVector<float>(), ElementsAre(3, 40));
}

TEST_P(InPlaceTest, ATensorUsedTwiceAccumulatesAndASecondBackwardNamesTheOp) {
  const Tensor x = Tensor::Of<float>({3, -1});
  Tape tape;
  tape.Watch(x);
  const Tensor loss = Sum(Concat({x * x, x, 2 * x}, 0));
  tape.Backward(loss);
  EXPECT_THAT([&] { tape.Backward(loss); },
              Fails("the backward pass of Sum: this tape has already been run and freed"));
  EXPECT_THAT(tape.GradientOf(x).ToVector<float>(), ElementsAre(9, 1));
}

}  // namespace
}  // namespace reel
