#include "reel/core/profile.h"

#include "reel/core/graph.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(ProfilerTest);

TEST_P(ProfilerTest, CountsTheOutermostNamesInBothPassesOfEveryReplay) {
  const Tensor x = RandomNormal({64, 64});
  const auto step = [&] {
    Tape tape;
    tape.Watch(x);
    const Tensor y = Silu(Silu(x));
    {
      const TraceScope trace("Mine");
      Scale(Tensor::Zeros({8}, DType::kF32), 2);
    }
    tape.Backward(y, x);
  };
  Profiler profiler;
  const Graph graph([&] { profiler.Run(step); });
  for (int replay = 0; replay < 3; ++replay) {
    graph.Replay();
    profiler.Collect();
  }

  EXPECT_EQ(profiler.runs(), 3);
  std::vector<OpTime> ops = profiler.Means();
  EXPECT_TRUE(std::ranges::is_sorted(ops, std::greater(), &OpTime::seconds));
  std::ranges::sort(ops, {}, &OpTime::name);
  using ::testing::FieldsAre;
  using ::testing::Gt;
  EXPECT_THAT(ops, ElementsAre(FieldsAre("Mine", 1, Gt(0), 0), FieldsAre("Silu", 2, Gt(0), Gt(0))));
}

TEST_P(ProfilerTest, CountsAnOpOnceHoweverManyEntriesItLeavesOnTheTape) {
  const Tensor x = RandomNormal({8, 8});
  Profiler profiler;
  profiler.Run([&] {
    Tape tape;
    tape.Watch(x);
    Tensor y;
    {
      const TraceScope trace("Silu");
      y = Silu(Silu(x));
    }
    tape.Backward(y, x);
  });
  profiler.Collect();
  EXPECT_THAT(profiler.Means(), ElementsAre(::testing::Field(&OpTime::calls, 1)));
}

TEST_P(ProfilerTest, NamesWhatIsWrongAndRecovers) {
  Profiler profiler;
  EXPECT_THAT([&] { profiler.Collect(); }, Fails("call Run first"));
  EXPECT_THAT([&] { profiler.Run([] { Profiler().Run([] {}); }); },
              Fails("another is already running"));
  profiler.Run([] {});
  profiler.Collect();
  EXPECT_THAT(profiler.Means(), IsEmpty());
}

TEST_P(ProfilerTest, PeakBytesCountFromTheLastCall) {
  const Context& context = Context::Current();
  const int64_t before = context.bytes_in_use();
  Tensor::Empty({4096}, DType::kU8);
  EXPECT_EQ(context.TakePeakBytes(), before + 4096);
  EXPECT_EQ(context.TakePeakBytes(), before);
}

}  // namespace
}  // namespace reel
