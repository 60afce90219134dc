#include "reel/core/internal/aside.h"

#include "reel/core/graph.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using internal::Aside;

REEL_TEST_ON_EACH_DEVICE(AsideTest);

// Both sides free blocks of one size all the time, which the other must not be given meanwhile.
Tensor CountOnBothSides(const Tensor& start) {
  constexpr int kSteps = 50;
  const auto count = [](Tensor sum, double step) {
    for (int i = 0; i < kSteps; ++i) sum = sum + step;
    return sum;
  };
  const Tensor one = start + 1;
  Tensor beside;
  Aside aside(start.device(),
              [&] { const Aside inner(start.device(), [&] { beside = count(one, 1); }); });
  const Tensor here = count(one, 100);
  aside.Join();
  return beside + here;
}

TEST_P(AsideTest, SeesEarlierWorkAndIsSeenOnceJoined) {
  // A cache, which the tests' own context lacks.
  Context context({.device = GetParam()});
  const ContextScope scope(context);
  const Tensor start = Tensor::Zeros({1 << 18}, DType::kF32);
  EXPECT_THAT(CountOnBothSides(start).ToVector<float>(), Each(5052));

  Tensor result;
  const Graph graph([&] { result = CountOnBothSides(start); });
  start.CopyFrom(Tensor::Full(start.shape(), 2, DType::kF32));
  graph.Replay();
  EXPECT_THAT(result.ToVector<float>(), Each(5056));
}

TEST_P(AsideTest, AnErrorLeavesTheContextAsItWas) {
  const Tensor start = Tensor::Zeros({4}, DType::kF32);
  const auto fail = [&] {
    const Aside aside(GetParam(), [&] { (void)((start + 1) + Tensor::Zeros({3}, DType::kF32)); });
  };
  EXPECT_THAT(fail, Fails("Add"));
  EXPECT_THAT([&] { Graph(fail).Replay(); }, Fails("Add"));
  EXPECT_THAT(CountOnBothSides(start).ToVector<float>(), Each(5052));
}

}  // namespace
}  // namespace reel
