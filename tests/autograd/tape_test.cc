#include "reel/autograd/tape.h"

#include "reel/core/internal/tape_hooks.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/norm/norm.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The gradient of the sum of `function(x)`, at x = [[1, 2, 3], [4, 5, 6]].
std::vector<float> GradientOfSum(const std::function<Tensor(const Tensor&)>& function) {
  const Tensor x = Tensor::Of<float>({1, 2, 3, 4, 5, 6}).Reshape({2, 3});
  Tape tape;
  tape.Watch(x);
  const Tensor y = function(x);
  tape.Backward(y, Tensor::Full(y.shape(), 1, DType::kF32));
  return tape.GradientOf(x).ToVector<float>();
}

REEL_TEST_ON_EACH_DEVICE(TapeTest);

// Squares x, and offers the slopes. `passes` counts how often it has to apply them itself.
Tensor SquareWithSlopes(const Tensor& x, int& passes) {
  const auto slopes = std::make_shared<const Tensor>(Scale(x.Detach(), 2));
  Tensor y = x.Detach() * x.Detach();
  Record("Square", y, {x}, [slopes, &passes](const Tensor& dy, Gradient& dx) {
    ++passes;
    dx.Add(dy * *slopes);
  });
  Tape::Recording({x})->OfferSlopes(y, slopes);
  return y;
}

Tensor TripleThroughSlopes(const Tensor& x) {
  Tensor y = Scale(x.Detach(), 3);
  Record("Triple", y, {x}, [](const Tensor& dy, Gradient& dx) {
    const auto [buffer, slopes] = dx.OverwriteSloped();
    buffer.CopyFrom(slopes.defined() ? Scale(dy, 3) * slopes : Scale(dy, 3));
  });
  return y;
}

TEST_P(TapeTest, ReadersThatTakeSlopesSaveAnActivationItsPass) {
  int passes = 0;
  EXPECT_THAT(GradientOfSum([&](const Tensor& x) {
                const Tensor y = SquareWithSlopes(x, passes);
                return TripleThroughSlopes(y.Columns(0, 1)) + TripleThroughSlopes(y.Columns(2, 3));
              }),
              ElementsAre(6, 0, 18, 24, 0, 36));
  EXPECT_EQ(passes, 0);
  EXPECT_THAT(GradientOfSum([&](const Tensor& x) {
                const Tensor y = SquareWithSlopes(x, passes);
                return TripleThroughSlopes(y) + TripleThroughSlopes(y) + y;
              }),
              ElementsAre(14, 28, 42, 56, 70, 84));
  EXPECT_EQ(passes, 1);
}

TEST_P(TapeTest, AWatchedActivationKeepsItsOwnGradient) {
  const Tensor x = Tensor::Of<float>({5});
  int passes = 0;
  Tape tape;
  tape.Watch(x);
  const Tensor y = SquareWithSlopes(x, passes);
  const Tensor out = TripleThroughSlopes(y);
  tape.Watch(y);
  tape.Backward(out);
  EXPECT_EQ(tape.GradientOf(y).Item(), 3);
  EXPECT_EQ(tape.GradientOf(x).Item(), 30);
}

TEST_P(TapeTest, ATensorUsedTwiceAccumulates) {
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x + x; }), Each(2));
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x * x + x; }),
              ElementsAre(3, 5, 7, 9, 11, 13));
}

TEST_P(TapeTest, RewriteLeavesASharedGradientAsItIs) {
  std::vector<bool> in_place;
  const auto doubled = [&](const Tensor& x) {
    Tensor y = x.Clone();
    y.AddFrom(x);
    Record("Doubled", y, {x}, [&](const Tensor& dy, Gradient& dx) {
      const auto [before, after] = dx.Rewrite();
      in_place.push_back(before.raw() == after.raw());
      after.CopyFrom(before + Scale(dy, 2));
    });
    return y;
  };
  // The sum hands one gradient to both x and y. The second rewrite finds one of x's own.
  EXPECT_THAT(GradientOfSum([&](const Tensor& x) { return x + doubled(x); }), Each(3));
  EXPECT_THAT(GradientOfSum([&](const Tensor& x) {
                const Tensor y = doubled(x);
                return Scale(x, 5) + y;
              }),
              Each(7));
  EXPECT_THAT(in_place, ElementsAre(false, true));
}

// Passes gradients on, as late as it may.
struct LateCopies : internal::DeferredWork {
  void Finish() override {
    if (!copies.empty()) batches.push_back(copies.size());
    for (const auto& [from, to] : std::exchange(copies, {})) to.CopyFrom(from);
  }

  Tensor Apply(const Tensor& x) {
    Tensor y = x.Clone();
    Record("Late", y, {x},
           [this, self = Tape::Recording({x})->hooks().Deferred<LateCopies>()](
               const Tensor& dy, Gradient& dx) { copies.emplace_back(dy, OverwriteLater(dx)); });
    return y;
  }

  std::vector<std::pair<Tensor, Tensor>> copies;
  std::vector<size_t> batches;
};

TEST_P(TapeTest, DeferredWorkFinishesBeforeAGradientIsUsedAndNoSooner) {
  const auto batches_of = [](const std::function<Tensor(LateCopies&, const Tensor&)>& function,
                             float gradient) {
    std::shared_ptr<LateCopies> late;
    EXPECT_THAT(GradientOfSum([&](const Tensor& x) {
                  late = Tape::Recording({x})->hooks().Deferred<LateCopies>();
                  return function(*late, x);
                }),
                Each(gradient));
    return late->batches;
  };
  EXPECT_THAT(batches_of(
                  [](LateCopies& late, const Tensor& x) {
                    return late.Apply(x.Columns(0, 1)) + late.Apply(x.Columns(1, 2)) +
                           late.Apply(x.Columns(2, 3));
                  },
                  1),
              ElementsAre(3));
  EXPECT_THAT(
      batches_of(
          [](LateCopies& late, const Tensor& x) { return late.Apply(Scale(late.Apply(x), 3)); }, 3),
      ElementsAre(1, 1));
  EXPECT_THAT(
      batches_of([](LateCopies& late, const Tensor& x) { return late.Apply(x) + late.Apply(x); },
                 2),
      ElementsAre(2));
}

TEST_P(TapeTest, RoundedComesFromTheCopyThatWasOffered) {
  const Tensor weight = RandomNormal({4, 6});
  const Tensor offered = Tensor::Full({30}, 7, DType::kBF16).Rows(6, 30).Reshape({4, 6});
  Tape tape;
  EXPECT_THAT([&] { tape.hooks().OfferRounded(offered, offered); }, Fails("must be no view"));
  tape.Watch(weight);
  EXPECT_THAT(internal::Rounded(weight, DType::kBF16), IsIdenticalTo(weight.To(DType::kBF16)));
  tape.hooks().OfferRounded(weight, offered);
  EXPECT_EQ(internal::Rounded(weight.Rows(1, 3), DType::kBF16).raw(), offered.Rows(1, 3).raw());
  EXPECT_EQ(internal::Rounded(weight, DType::kF32).raw(), weight.raw());
  // An optimizer may change the weight from here on.
  tape.Backward(weight, weight);
  EXPECT_THAT(internal::Rounded(weight, DType::kBF16), IsIdenticalTo(weight.To(DType::kBF16)));
}

TEST_P(TapeTest, AGradientThatTwoTensorsShareIsNotChangedInPlace) {
  const auto function = [](const Tensor& x) {
    const Tensor a = Scale(x, 2);
    const Tensor b = Scale(x, 3);
    const Tensor c = Scale(b, 10);
    return (a + b) + c;
  };
  EXPECT_THAT(GradientOfSum(function), Each(35));
}

TEST_P(TapeTest, ViewsPassGradientsToTheirBase) {
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x.Columns(0, 1) * x.Columns(2, 3); }),
              ElementsAre(3, 0, 1, 6, 0, 4));
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x.Columns(0, 2) * x.Columns(1, 3); }),
              ElementsAre(2, 4, 2, 5, 10, 5));
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x.Rows(0, 1) * Scale(x, 2).Rows(1, 2); }),
              ElementsAre(8, 10, 12, 2, 4, 6));
  EXPECT_THAT(GradientOfSum([](const Tensor& x) { return x.Reshape({3, 2}).Columns(1, 2); }),
              ElementsAre(0, 1, 0, 1, 0, 1));
}

TEST_P(TapeTest, RandomGraphsOfViewsPassGradCheck) {
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Tensor x = RandomNormal({4, 6});
    const auto function = [&] {
      Random random(seed);
      std::vector<Tensor> pool = {x, Silu(x), LayerNorm(x)};
      const auto pick = [&](int64_t rows, int64_t cols) {
        const Tensor& from = pool[random.Below(std::ssize(pool))];
        const int64_t row = random.Below(5 - rows);
        const int64_t col = random.Below(7 - cols);
        return from.Rows(row, row + rows).Columns(col, col + cols);
      };
      const auto combine = [&](int64_t rows, int64_t cols) {
        const Tensor a = pick(rows, cols);
        const Tensor b = pick(rows, cols);
        const int64_t choice = random.Below(3);
        if (choice == 0) return a + b;
        return choice == 1 ? a * b : a + LayerNorm(b);
      };
      for (int step = 0; step < 3; ++step) pool.push_back(combine(4, 6));
      const int64_t rows = 3 + random.Below(2);
      Tensor sum = combine(rows, 3);
      for (int step = 0; step < 4; ++step) sum = sum + combine(rows, 3);
      return sum;
    };
    EXPECT_THAT(GradCheckFunction(function, {{"x", &x}}), Passes()) << "seed " << seed;
  }
}

TEST_P(TapeTest, WritesDestinationsAndZeroesUnreachedOnes) {
  const Tensor used = Tensor::Of<float>({3});
  const Tensor unused = Tensor::Of<float>({4});
  const Tensor used_gradient = used.EmptyLike();
  const Tensor unused_gradient = unused.EmptyLike();
  Tape tape;
  tape.Watch(used, used_gradient);
  tape.Watch(unused, unused_gradient);
  tape.Backward(used * used + used);
  EXPECT_EQ(used_gradient.Item(), 7);
  EXPECT_EQ(unused_gradient.Item(), 0);
}

TEST_P(TapeTest, RecordsOnlyWhatDependsOnAWatchedTensorAndFreesItAfterwards) {
  const Tensor x = RandomNormal({1000});
  const auto held = [before = Context::Current().bytes_in_use()] {
    return Context::Current().bytes_in_use() - before;
  };
  Tape tape;
  Silu(Silu(x.Detach()));
  EXPECT_EQ(held(), 0);
  tape.Watch(x);
  Tensor y = Silu(Silu(Silu(x)));
  EXPECT_EQ(held(), 3 * x.bytes());
  tape.Backward(std::exchange(y, {}), x);
  EXPECT_EQ(held(), x.bytes());
}

TEST_P(TapeTest, AUserOpGoesThroughRecord) {
  const auto cube = [](const Tensor& x) {
    Tensor y = x.EmptyLike();
    y.CopyFrom(x * x * x);
    Record("Cube", y, {x}, [x](const Tensor& dy, Gradient& dx) { dx.Add(Scale(x * x * dy, 3)); });
    return y;
  };
  EXPECT_THAT(GradientOfSum(cube), ElementsAre(3, 12, 27, 48, 75, 108));
}

TEST_P(TapeTest, MisuseIsNamed) {
  const Tensor x = RandomNormal({2});
  Tape tape;
  tape.Watch(x);
  const Tensor y = x.Detach().Clone();
  EXPECT_THAT([&] { tape.Backward(y); }, Fails("does not depend on any watched tensor"));
  Record("Broken", y, {x}, [](const Tensor& /*dy*/, Gradient& dx) { dx.Add(RandomNormal({3})); });
  EXPECT_THAT([&] { tape.Backward(y); }, Fails("needs a seed"));
  EXPECT_THAT([&] { tape.Backward(y, y); }, Fails("the backward pass of Broken: Gradient: f32[3]"));
  EXPECT_THAT([&] { tape.Backward(y, y); }, Fails("already been run"));
  EXPECT_THAT([&] { return tape.GradientOf(y); }, Fails("not being watched"));
}

}  // namespace
}  // namespace reel
