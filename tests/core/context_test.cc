#include "reel/core/context.h"

#include <thread>

#include "reel/core/graph.h"
#include "reel/core/internal/copy_kernels.h"
#include "reel/core/internal/handles.h"
#include "reel/core/internal/math.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

TEST(DeviceTest, Parses) {
  EXPECT_EQ(Device::Parse("cpu"), Device::Cpu());
  EXPECT_EQ(Device::Parse("cuda"), Device::Cuda(0));
  EXPECT_EQ(Device::Parse("cuda:3"), Device::Cuda(3));
  for (const char* bad : {"", "gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_EQ(Device::Parse(bad), std::nullopt) << bad;
}

TEST(ContextTest, SaysWhyADeviceCannotBeUsed) {
  EXPECT_THAT([] { Context({.device = Device::Cuda(99)}); }, Fails("cannot use cuda:99: "));
  EXPECT_THAT([] { Context({.precision = DType::kBF16}); }, Fails("cpu cannot compute in bf16"));
  EXPECT_THAT([] { return Tensor::Empty({1}, DType::kF32, Device::Cuda()); },
              Fails("need a ContextScope"));
}

TEST(ContextTest, ScopesNestAndBelongToTheirThread) {
  Context outer;
  Context inner;
  const ContextScope outer_scope(outer);
  {
    const ContextScope inner_scope(inner);
    EXPECT_EQ(&Context::Current(), &inner);
    std::thread([&] { EXPECT_NE(&Context::Current(), &inner); }).join();
  }
  EXPECT_EQ(&Context::Current(), &outer);
}

TEST(ContextTest, ReusesFreedMemoryUntilItIsReleased) {
  Context context;
  const ContextScope scope(context);
  const void* first = Tensor::Empty({1000}, DType::kF32).raw();
  EXPECT_EQ(Tensor::Empty({990}, DType::kF32).raw(), first);
  EXPECT_EQ(context.bytes_in_use(), 0);
  EXPECT_GE(context.bytes_cached(), 4000);
  context.ReleaseCachedMemory();
  EXPECT_EQ(context.bytes_cached(), 0);
}

TEST(ContextTest, ATensorOutlivesItsContextAndThread) {
  Tensor survivor;
  std::thread([&] { survivor = Tensor::Full({2}, 7, DType::kF32); }).join();
  EXPECT_THAT(survivor.ToVector<float>(), ElementsAre(7, 7));
}

TEST(RandomTest, HasTheMomentsOfItsDistributions) {
  constexpr int64_t kDraws = 100'000;
  Random random(1);
  EXPECT_NEAR(SumOver(kDraws, [&](int64_t) { return random.Uniform(); }) / kDraws, 0.5, 0.004);
  EXPECT_NEAR(SumOver(kDraws, [&](int64_t) { return random.Normal(); }) / kDraws, 0, 0.013);
  EXPECT_NEAR(SumOver(kDraws, [&](int64_t) { return std::pow(random.Normal(), 2); }) / kDraws, 1,
              0.018);
  EXPECT_NEAR(SumOver(kDraws, [&](int64_t) { return random.Below(3) == 2 ? 3 : 0; }) / kDraws, 1,
              0.018);
}

REEL_TEST_ON_EACH_DEVICE(RandomTensorTest);

TEST_P(RandomTensorTest, HasTheValuesOfOneStreamInOrder) {
  constexpr int64_t kCount = (1 << 22) + 20'001;  // more than is drawn at a time
  Random random = Context::Current().random();
  for (const float value : RandomNormal({kCount}, 3).ToVector<float>()) {
    if (value != static_cast<float>(3 * random.Normal())) FAIL() << value;
  }
  for (const float value : RandomUniform({3, 20'001}).ToVector<float>())
    ASSERT_EQ(value, static_cast<float>(2 * random.Uniform() - 1));
  EXPECT_EQ(Context::Current().random().Bits(), random.Bits());
}

TEST(MathTest, ExpIsWithinTwoUlps) {
  for (int step = -87'000; step <= 88'000; ++step) {
    const float x = static_cast<float>(step) / 1000;
    ASSERT_NEAR(internal::Exp(x) / std::exp(double{x}), 1, 0x1p-23 * 2) << x;
  }
  EXPECT_EQ(internal::Exp(-internal::kInfinity<float>), 0);
  EXPECT_TRUE(std::isnan(internal::Exp(std::nanf(""))));
}

TEST(SegmentsTest, PadsToItsCapacity) {
  const Segments segments = Segments::FromLengths({2, 0, 1}, Capacity{5, 4});
  EXPECT_THAT(segments.offsets().ToVector<int64_t>(), ElementsAre(0, 2, 2, 3, 3));
  EXPECT_THAT(segments.owners().ToVector<int32_t>(), ElementsAre(0, 0, 2, -1, -1));
}

TEST(SegmentsTest, IsValidatedWhereItIsBuilt) {
  EXPECT_THAT([] { return Segments::FromLengths({1, -1}); }, Fails("cannot have length -1"));
  EXPECT_THAT([] { return Segments::FromLengths({3}, Capacity{2, 1}); },
              Fails("exceed the capacity"));
  EXPECT_THAT([] { return Jagged(RandomNormal({3, 2}), SegmentsOf({2})); },
              Fails("segments of 2 rows"));
}

REEL_TEST_ON_EACH_DEVICE(GraphTest);

TEST_P(GraphTest, ManyTinyInputsFitOneKernelArgumentAndLargeOnesStayAligned) {
  std::vector<Tensor> inputs(30, Tensor::Of<int64_t>({1, 2}, Device::Cpu()));
  inputs.push_back(Tensor::Zeros({100}, DType::kF32, Device::Cpu()));
  internal::Handles handles;
  for (Tensor& input : inputs) handles.Add(input);
  const InputBuffer buffer(*handles);
  const auto distance =
      static_cast<char*>(inputs.back().raw()) - static_cast<char*>(inputs.front().raw());
  EXPECT_LT(distance, internal::Parcel::kMostBytes);
  EXPECT_EQ(distance % 256, 0);
  EXPECT_THAT(inputs[29].ToVector<int64_t>(), ElementsAre(1, 2));
}

TEST_P(GraphTest, ACaptureOutlastsAContextThatAnotherThreadDestroys) {
  const Tensor one = Tensor::Of<float>({1});
  const Tensor total = Tensor::Zeros({1}, DType::kF32);
  const Graph graph([&] {
    std::thread([] { const Context other({.device = GetParam()}); }).join();
    total.AddFrom(one);
  });
  graph.Replay();
  EXPECT_EQ(total.Item(), 1);
}

TEST_P(GraphTest, EachReplaySeesTheInputsLoadedBeforeIt) {
  Tensor absent;
  Tensor input = Tensor::Of<float>({0}, Device::Cpu());
  const InputBuffer buffer(std::vector{&absent, &input});
  const Tensor total = Tensor::Zeros({1}, DType::kF32);
  const Graph graph([&] { total.AddFrom(input.Clone()); });
  for (int step = 1; step <= 100; ++step) {
    Tensor next = Tensor::Of<float>({static_cast<float>(step)}, Device::Cpu());
    buffer.Load(std::vector{&absent, &next});
    graph.Replay();
  }
  EXPECT_EQ(total.Item(), 5050);

  Tensor longer = Tensor::Of<float>({1, 2}, Device::Cpu());
  EXPECT_THAT([&] { buffer.Load(std::vector{&absent, &longer}); }, Fails("cannot load f32[2]"));
}

TEST(GraphCudaTest, AHostReadIsRefusedAndTheContextRecovers) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda()});
  const ContextScope scope(context);
  const Tensor one = Tensor::Full({}, 1, DType::kF32);
  EXPECT_THAT([&] { Graph([&] { one.Clone().Item(); }); },
              Fails("while a graph is being captured"));
  EXPECT_EQ(one.Clone().Item(), 1);
}

}  // namespace
}  // namespace reel
