#include "reel/data/event_packer.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

TEST(EventPackerTest, GivesEachStretchTheTimesOnEitherSide) {
  const std::vector<int32_t> items = {5, 6, 7, 8};
  const std::vector<int64_t> times = {10, 20, 30, 40};
  EventPacker packer;
  packer.Add({items, times}, 1, 3);
  packer.Add({.items = items, .times = times, .request_time = 99}, 3, 4);
  packer.Add({.items = items, .times = times, .request_time = 1}, 0, 4);
  packer.Add({items}, 2, 3);
  const Events events = std::move(packer).Pack(Capacity{.rows = 9, .sequences = 5});
  EXPECT_THAT(events.items.ToVector<int32_t>(), ElementsAre(6, 7, 8, 5, 6, 7, 8, 7, -1));
  EXPECT_THAT(events.times.ToVector<int64_t>(), ElementsAre(20, 30, 40, 10, 20, 30, 40, 0, 0));
  EXPECT_THAT(events.segments.offsets().ToVector<int64_t>(), ElementsAre(0, 2, 3, 7, 8, 8));
  EXPECT_THAT(events.before.ToVector<int64_t>(), ElementsAre(10, 30, 0, 0, 0));
  EXPECT_THAT(events.requests.ToVector<int64_t>(), ElementsAre(40, 99, 40, 0, 0));
}

TEST(EventPackerTest, KeepsTimesBesideTheirItemsAfterAHistoryThatHasNone) {
  const std::vector<int32_t> items = {5, 6};
  const std::vector<int64_t> times = {10, 20};
  EventPacker packer;
  packer.Add({items}, 0, 2);
  packer.Add({items, times}, 1, 2);
  packer.Add({items}, 0, 1);
  packer.Add({items, times}, 0, 2);
  EXPECT_THAT(std::move(packer).Pack().times.ToVector<int64_t>(), ElementsAre(0, 0, 20, 0, 10, 20));
}

TEST(EventPackerTest, LeavesOutAllTimesIfAsked) {
  const std::vector<int32_t> items = {5, 6, 7};
  const std::vector<int64_t> times = {10, 20, 30};
  EventPacker packer(/*timed=*/false);
  packer.Add({items, times}, 1, 3);
  const Events events = std::move(packer).Pack();
  EXPECT_THAT(events.items.ToVector<int32_t>(), ElementsAre(6, 7));
  EXPECT_FALSE(events.times.defined() || events.before.defined() || events.requests.defined());
}

TEST(EventPackerTest, SkipsUnknownItemsButAsksAtTheirTime) {
  const std::vector<int32_t> items = {1, 2, -1, -1, 3, 4, -1};
  const std::vector<int64_t> times = {1, 2, 3, 4, 5, 6, 7};
  EventPacker packer;
  packer.AddLatestKnown({items, times}, 3);
  packer.AddLatestKnown(History{items, times}.Slice(2, 2), 3);
  const Events events = std::move(packer).Pack();
  EXPECT_THAT(events.items.ToVector<int32_t>(), ElementsAre(2, 3, 4));
  EXPECT_THAT(events.times.ToVector<int64_t>(), ElementsAre(2, 5, 6));
  EXPECT_THAT(events.segments.offsets().ToVector<int64_t>(), ElementsAre(0, 3, 3));
  EXPECT_THAT(events.requests.ToVector<int64_t>(), ElementsAre(7, 4));
}

}  // namespace
}  // namespace reel
