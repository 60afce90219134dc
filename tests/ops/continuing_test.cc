// Ops that go on from an earlier call.
#include "reel/ops/attention/cached_attention.h"
#include "reel/ops/position/position.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(ContinuingTest);

// Rows [begin, end) of a single sequence, after an empty one and before a spare row.
Jagged Chunk(const Jagged& x, int64_t begin, int64_t end) {
  return {x.values().Rows(begin, end + 1), SegmentsOf({0, end - begin}, 1)};
}

void ExpectChunksGiveOnePass(const AttentionOptions& options, int64_t dim, DType dtype) {
  constexpr int64_t kLength = 150;
  const Jagged drawn = RandomJagged({kLength}, 3 * dim, 1);
  const auto [q, k, v] = drawn.With(drawn.values().To(dtype)).Split<3>();
  const Tensor expected = CausalAttention(q, k, v, options).values();
  AttentionCache cache = {Tensor::Empty({3, kLength, 2 * dim}, dtype), Indices::Of({2, 1})};
  int64_t begin = 0;
  for (const int64_t end : {1, 2, 45, 46, 140, 141, 150}) {
    cache.starts = Indices::Of({0, begin});
    const auto attend = [&](const Jagged& keys, bool provisional) {
      cache.provisional = provisional;
      return CachedAttention(Chunk(q, begin, end), Chunk(keys, begin, end), Chunk(v, begin, end),
                             options, cache)
          .values();
    };
    const Tensor out = attend(k, false);
    attend(v, true);
    EXPECT_THAT(out.Rows(0, end - begin),
                IsNear(expected.Rows(begin, end), dtype == DType::kF32 ? 2e-5 : 1.5e-2))
        << begin;
    EXPECT_THAT(out.Rows(end - begin, out.rows()).ToVector<float>(), Each(0));
    begin = end;
  }
}

TEST_P(ContinuingTest, AttentionInChunksGivesOnePass) {
  for (const AttentionKind kind : {AttentionKind::kHstu, AttentionKind::kSoftmax}) {
    for (const int64_t head_dim : {5, 24, 64, 256}) {
      SCOPED_TRACE(head_dim);
      ExpectChunksGiveOnePass({kind, 2, 100}, 2 * head_dim, DType::kF32);
      if (GetParam().is_cuda()) ExpectChunksGiveOnePass({kind, 2, 100}, 2 * head_dim, DType::kBF16);
    }
  }
}

TEST_P(ContinuingTest, AttentionRefusesWhatWouldSpoilTheCache) {
  const Jagged x = RandomJagged({2, 1}, 4);
  const auto attend = [&](const std::vector<int64_t>& slots, const std::vector<int64_t>& starts) {
    return [=] {
      CachedAttention(
          x, x, x, {},
          {Tensor::Zeros({2, 5, 8}, DType::kF32), Indices::Of(slots), Indices::Of(starts)});
    };
  };
  EXPECT_THAT(attend({0, 2}, {0, 0}), Fails("there is no slot 2"));
  EXPECT_THAT(attend({1, 1}, {0, 0}), Fails("two sequences would write slot 1"));
  EXPECT_THAT(attend({0, 1}, {4, 0}), Fails("2 rows after 4 do not fit a slot of 5"));
  Tape tape;
  tape.Watch(x.values());
  EXPECT_THAT(attend({0, 1}, {3, 4}), Fails("no backward pass"));
}

TEST_P(ContinuingTest, PositionsAndGapsGoOn) {
  const Jagged x(Tensor::Zeros({4, 1}, DType::kF32), SegmentsOf({1, 3}));
  const Indices starts = Indices::Of({0, 2});
  EXPECT_THAT(AddPositionsFrom(starts, x, RowNumbers(4)).values().ToVector<float>(),
              ElementsAre(0, 2, 3, 3));
  EXPECT_THAT([&] { AddPositionsFrom(Indices::Of({0, -1}), x, RowNumbers(4)); },
              Fails("starts holds -1"));

  const EventTimes times = {.events = Tensor::Of<int64_t>({900, 100, 104, 113}),
                            .starts = starts,
                            .before = Tensor::Of<int64_t>({0, 75})};
  const auto add = [&](TimeAnchor anchor) {
    return AddTimestampPositions(x, times, RowNumbers(4), RowNumbers(10),
                                 {anchor, {.increment = 1, .buckets = 9}})
        .values()
        .ToVector<float>();
  };
  EXPECT_THAT(add(TimeAnchor::kPrevious), ElementsAre(0 + 0, 2 + 5, 3 + 2, 3 + 3));
  EXPECT_THAT([&] { add(TimeAnchor::kLast); }, Fails("cannot go on"));
}

}  // namespace
}  // namespace reel
