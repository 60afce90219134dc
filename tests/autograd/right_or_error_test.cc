// However a value is passed on, its gradient is right or there is an error.
#include <thread>

#include "reel/ops/attention/attention.h"
#include "reel/ops/conv/conv.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/loss/loss.h"
#include "reel/ops/ranking/ranking.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/support.h"
#include "reel/train/adamw.h"

namespace reel {
namespace {

using Passing = std::function<Tensor(const Tensor&)>;

// d/dx of sum(x) + sum(passing(x)).
std::vector<float> SlopesBeside(const Passing& passing) {
  const Tensor x = Tensor::Of<float>({1, 2, 3, 4}).Reshape({2, 2});
  Tape tape;
  tape.Watch(x);
  tape.Backward(Sum(x) + Sum(passing(x)));
  return tape.GradientOf(x).ToVector<float>();
}

auto Refused(const Passing& passing) {
  return [=] { SlopesBeside(passing); };
}

REEL_TEST_ON_EACH_DEVICE(RightOrErrorTest);

TEST_P(RightOrErrorTest, CopiesPassGradients) {
  EXPECT_THAT(SlopesBeside(&Tensor::Clone), Each(2));
  EXPECT_THAT(SlopesBeside([](const Tensor& x) { return x.To(DType::kBF16).To(DType::kF32); }),
              Each(2));
  EXPECT_THAT(SlopesBeside([](const Tensor& x) { return x.Columns(1, 2).Contiguous(); }),
              ElementsAre(1, 2, 1, 2));
  EXPECT_THAT(SlopesBeside([](const Tensor& x) {
                const Tensor host = x.Columns(0, 1).To(Device::Cpu());
                return (host * host).To(x.device());
              }),
              ElementsAre(3, 1, 7, 1));
}

TEST_P(RightOrErrorTest, DetachCutsOnPurposeAndSharesTheElements) {
  EXPECT_THAT(SlopesBeside([](const Tensor& x) { return x * x.Detach(); }),
              ElementsAre(2, 3, 4, 5));
  const Tensor x = RandomNormal({2});
  const Tensor leaf = x.Detach();
  EXPECT_EQ(leaf.raw(), x.raw());
  Tape tape;
  tape.Watch(x);
  tape.Watch(leaf);
  tape.Backward(Sum(2 * x + 3 * leaf));
  EXPECT_THAT(tape.GradientOf(x).ToVector<float>(), Each(2));
  EXPECT_THAT(tape.GradientOf(leaf).ToVector<float>(), Each(3));
}

TEST_P(RightOrErrorTest, AChangeUnderEitherNameOfADetachedTensorShows) {
  for (const bool saves_detached : {false, true}) {
    EXPECT_THAT(Refused([&](const Tensor& x) {
                  const Tensor factor = RandomNormal({2, 2});
                  Tensor y = x * (saves_detached ? factor.Detach() : factor);
                  (saves_detached ? factor : factor.Detach()).SetZero();
                  return y;
                }),
                Fails("Multiply: it saved"));
  }
}

TEST_P(RightOrErrorTest, AWrittenValueThrowsIfAGradientNeedsIt) {
  using Write = std::function<void(const Tensor& to, const Tensor& from)>;
  const std::vector<Write> writes = {
      &Tensor::CopyFrom, &Tensor::AddFrom,
      [](const Tensor& to, const Tensor& from) { to.Rows(0, 1).CopyFrom(from.Rows(1, 2) * 2); },
      [](const Tensor& to, const Tensor& from) { to.Detach().CopyFrom(from); },
      [](const Tensor& to, const Tensor& from) { SetRows(to, Tensor::Of<int32_t>({1, 0}), from); }};
  for (const Write& write : writes) {
    const auto written = [&](const Tensor& x) {
      Tensor out = Tensor::Zeros({2, 2}, DType::kF32);
      write(out, x);
      return out;
    };
    EXPECT_THAT(Refused(written), Fails("its input f32[2, 2] was written in place"));
    EXPECT_THAT(Refused([&](const Tensor& x) { return Tanh(written(x).Clone()); }),
                Fails("written in place"));
    EXPECT_THAT(SlopesBeside([&](const Tensor& x) { return written(x.Detach()); }), Each(1));
    EXPECT_THAT(SlopesBeside([&](const Tensor& x) {
                  EXPECT_NE(Sum(written(x)).Item(), 0);
                  return x;
                }),
                Each(2));
  }
}

TEST(RightOrErrorOnCpuTest, AnotherThreadsWorkThrowsOnlyIfItComesBack) {
  const auto on_a_thread = [](const Tensor& x) {
    Tensor y;
    std::thread([&] { y = Tanh(x.Clone() * 2); }).join();
    return y;
  };
  EXPECT_THAT(Refused(on_a_thread), Fails("on another thread"));
  EXPECT_THAT(SlopesBeside([&](const Tensor& x) { return x + on_a_thread(x).Detach(); }), Each(2));
}

TEST(RightOrErrorOnCpuTest, ThreadsDifferentiateOneWeightAtOnce) {
  const Tensor weight = Tensor::Of<float>({1, 2});
  const auto work = [&](double factor) {
    for (int round = 0; round < 200; ++round) {
      Tape tape;
      tape.Watch(weight);
      tape.Backward(Sum(factor * weight * weight));
      ASSERT_THAT(tape.GradientOf(weight).ToVector<double>(), ElementsAre(2 * factor, 4 * factor));
    }
  };
  const std::jthread other(work, 3);
  work(5);
}

TEST_P(RightOrErrorTest, AnInnerTapeLeavesToTheOuterWhatItDoesNotWatch) {
  EXPECT_THAT(SlopesBeside([](const Tensor& x) {
                const Tape inner;
                return x * 3;
              }),
              Each(4));
}

TEST_P(RightOrErrorTest, WhatAnInnerTapeHasRecordedThrowsOnTheOuter) {
  for (const bool takes_gradient : {false, true}) {
    EXPECT_THAT(Refused([&](const Tensor& x) {
                  const Tensor own = RandomNormal({2, 2});
                  Tape inner;
                  inner.Watch(own);
                  const Tensor y = Sum(own * x);
                  inner.Backward(y);
                  EXPECT_THAT(inner.GradientOf(own), IsIdenticalTo(x));
                  return takes_gradient ? inner.GradientOf(own) : y;
                }),
                Fails(takes_gradient ? "gradients have no gradients" : "another tape"));
  }
}

TEST_P(RightOrErrorTest, WatchingAfterAUseThrows) {
  const Tensor x = RandomNormal({2});
  Tape tape;
  Sum(x);
  EXPECT_THAT([&] { tape.Watch(x); }, Fails("an op has already used f32[2]"));
  const Tensor copied = RandomNormal({3});
  copied.Clone();
  EXPECT_THAT([&] { tape.Watch(copied); }, Fails("an op has already used f32[3]"));
}

TEST_P(RightOrErrorTest, EachGradientHasMemoryOfItsOwn) {
  const Tensor a = RandomNormal({2});
  const Tensor b = RandomNormal({2});
  const Tensor seed = Tensor::Of<float>({3, 4});
  Tape tape;
  tape.Watch(a);
  tape.Watch(b);
  tape.Backward(a + b, seed);
  tape.GradientOf(a).SetZero();
  EXPECT_THAT(tape.GradientOf(b).ToVector<float>(), ElementsAre(3, 4));
  tape.GradientOf(b).SetZero();
  EXPECT_THAT(seed.ToVector<float>(), ElementsAre(3, 4));
}

TEST_P(RightOrErrorTest, ASeedThatAnOpHasSavedMustNotChangeEither) {
  const Tensor x = RandomNormal({2});
  const Tensor factor = RandomNormal({2});
  Tape tape;
  tape.Watch(x);
  const Tensor y = x * factor;
  factor.SetZero();
  EXPECT_THAT([&] { tape.Backward(y, factor); }, Fails("Multiply: it saved"));
}

TEST_P(RightOrErrorTest, AnInnerOptimizersGradientsAndStepsThrowOnTheOuterTape) {
  for (const bool steps : {false, true}) {
    EXPECT_THAT(Refused([&](const Tensor& x) {
                  Tensor weight = RandomNormal({2, 2});
                  AdamW optimizer({{"weight", &weight}}, {});
                  Tape inner;
                  optimizer.Watch(inner);
                  inner.Backward(Sum(weight * x));
                  optimizer.Step(0.1);
                  return steps ? Tensor(weight) : optimizer.Gradients()[0];
                }),
                Fails("passes no gradient"));
  }
}

TEST_P(RightOrErrorTest, TapesMayEndInAnyOrder) {
  const Tensor x = Tensor::Of<float>({3});
  std::unique_ptr<Tape> tape;
  for (int round = 0; round < 3; ++round) {
    tape = std::make_unique<Tape>();
    tape->Watch(x);
    tape->Backward(x * x);
    EXPECT_EQ(tape->GradientOf(x).Item(), 6);
  }
  tape.reset();
  EXPECT_EQ(Tape::Recording({x.Clone()}), nullptr);
}

TEST(RightOrErrorOnCpuTest, ThreadsAddToOneOptimizersGradients) {
  Tensor weight = Tensor::Of<float>({1});
  const AdamW optimizer({{"weight", &weight}}, {});
  const auto work = [&] {
    for (int round = 0; round < 300; ++round) {
      Tape tape;
      optimizer.Watch(tape);
      tape.Backward(weight * weight);
    }
  };
  std::thread other(work);
  work();
  other.join();
  EXPECT_EQ(Sum(optimizer.Gradients()[0]).Item(), 1200);
}

TEST_P(RightOrErrorTest, AnArgumentThatHasNoGradientMayNotNeedOne) {
  const Tensor ids = Tensor::Of<int32_t>({0, 1}).Reshape({2, 1});
  const Tensor ones = Tensor::Full({2, 1}, 1, DType::kF32);
  const auto column = [](const Tensor& x) { return Sum(x, 1); };
  EXPECT_THAT(Refused([&](const Tensor& x) {
                return LinearSoftmaxLoss(x, x, {ids, ones}, column(x).Reshape({2}));
              }),
              Fails("no gradient for row_weights"));
  EXPECT_THAT(Refused([&](const Tensor& x) {
                return LinearSoftmaxLoss(x, x, {ids, column(x)}, ones.Reshape({2}));
              }),
              Fails("no gradient for targets.weights"));
  EXPECT_THAT(Refused([&](const Tensor& x) {
                return MixTargets({ids, ones}, {ids, column(x)}, 1).weights;
              }),
              Fails("no gradient for weights"));
  EXPECT_THAT(Refused([](const Tensor& x) { return FindTopItems(x, x, 1).scores; }),
              Fails("FindTopItems, which has no gradient"));
}

TEST_P(RightOrErrorTest, ACacheCutsAGradientOnlyWhenItIsDetached) {
  const DynamicConv conv({.dim = 2});
  const auto in_two_chunks = [&](bool detaches) {
    return [&conv, detaches](const Tensor& x) {
      const Tensor cache = conv.NewCache(1, DType::kF32);
      conv({x.Rows(0, 1), SegmentsOf({1})}, ConvCache{cache});
      return conv({x.Rows(1, 2), SegmentsOf({1})}, ConvCache{detaches ? cache.Detach() : cache})
          .values();
    };
  };
  EXPECT_THAT(Refused(in_two_chunks(false)), Fails("no gradient for the cache"));
  EXPECT_THAT(SlopesBeside(in_two_chunks(true)), ElementsAre(1, 1, Not(1), Not(1)));
}

TEST_P(RightOrErrorTest, UnlikeSequencesDoNotCombine) {
  const Jagged a = RandomJagged({1, 3}, 8);
  const Jagged b = RandomJagged({3, 1}, 8);
  const DynamicConv conv({.dim = 8});
  const std::vector<std::function<Jagged(const Jagged&)>> ops = {
      [&](const Jagged& x) { return a + x; },
      [&](const Jagged& x) { return a - x; },
      [&](const Jagged& x) { return a * x; },
      [&](const Jagged& x) { return a / x; },
      [&](const Jagged& x) { return a > x; },
      [&](const Jagged& x) { return Where(a, 0, x); },
      [&](const Jagged& x) -> Jagged { return a + Lazy(x); },
      [&](const Jagged& x) -> Jagged { return a * Lazy(x); },
      [&](const Jagged& x) { return Concat({a, x}); },
      [&](const Jagged& x) { return conv(a, x); },
      [&](const Jagged& x) { return CausalAttention(a, a, x, {}); }};
  for (const auto& op : ops) {
    EXPECT_THAT([&] { op(b); }, Fails("not the same sequences"));
    EXPECT_EQ(op(RandomJagged({1, 3}, 8)).values().rows(), 4);
  }
}

TEST(MixedPrecisionTest, GradCheckReachesConversions) {
  Tensor x = RandomNormal({2, 3});
  Tensor w = RandomNormal({3});
  const GradCheckResult right =
      GradCheckFunction([&] { return x * w.To(x.dtype()); }, {{"x", &x}, {"w", &w}});
  EXPECT_THAT(right, Passes());
  EXPECT_EQ(right.tensors_mixed, 2);
  const auto cut_when_mixed = [&] {
    return x * (w.dtype() == x.dtype() ? w : w.Detach().To(x.dtype()));
  };
  EXPECT_THAT(
      GradCheckFunction(cut_when_mixed, {{"x", &x}, {"w", &w}}).failures,
      ::testing::Contains(AllOf(HasSubstr("w["), HasSubstr("with only w in f32, it is 0"))));
}

}  // namespace
}  // namespace reel
