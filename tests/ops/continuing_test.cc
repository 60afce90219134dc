// Ops that go on from an earlier call.
#include <numeric>

#include "reel/core/views.h"
#include "reel/ops/attention/cached_attention.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/position/position.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(ContinuingTest);

double ToleranceOf(DType dtype) { return dtype == DType::kF32 ? 2e-5 : 1.5e-2; }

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
    EXPECT_THAT(out.Rows(0, end - begin), IsNear(expected.Rows(begin, end), ToleranceOf(dtype)))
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

TEST_P(ContinuingTest, ARestartLeavesTheCacheAsAnyOtherCallDoes) {
  const Jagged drawn = RandomJagged({70, 0, 9}, 3 * 20, 2);
  const AttentionOptions options = {.heads = 2, .dropout = 0.5};
  std::vector<int64_t> times(drawn.values().rows());
  std::iota(times.begin(), times.end(), 5);
  const AttentionBias bias = {RandomNormal({5}), RandomNormal({kBiasTimeBuckets}),
                              Tensor::Of(times)};
  const NoiseScope noise(1);
  for (const DType dtype : {DType::kF32, GetParam().is_cuda() ? DType::kBF16 : DType::kF32}) {
    for (const bool provisional : {false, true}) {
      const auto attend = [&](bool restart) {
        const auto [q, k, v] = drawn.With(drawn.values().To(dtype)).Split<3>();
        const AttentionCache cache = {.values = Tensor::Zeros({4, 80, 40}, dtype),
                                      .slots = Indices::Of({3, 0, 1}),
                                      .starts = Indices::Of({0, 0, 0}),
                                      .provisional = provisional,
                                      .times = Tensor::Zeros({4, 80}, DType::kI64),
                                      .restart = restart};
        return std::pair(CachedAttention(q, k, v, options, cache, bias).values(), cache);
      };
      const auto [expected, expected_cache] = attend(false);
      const auto [out, cache] = attend(true);
      EXPECT_THAT(out, IsNear(expected, ToleranceOf(dtype)));
      EXPECT_THAT(cache.values, IsIdenticalTo(expected_cache.values));
      EXPECT_THAT(cache.times, IsIdenticalTo(expected_cache.times));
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
  const AttentionCache restarted = {.values = Tensor::Zeros({2, 5, 8}, DType::kF32),
                                    .slots = Indices::Of({0, 1}),
                                    .starts = Indices::Of({0, 2}),
                                    .restart = true};
  EXPECT_THAT([&] { CachedAttention(x, x, x, {}, restarted); },
              Fails("a restart cannot go on after 2 rows"));
  Tape tape;
  tape.Watch(x.values());
  EXPECT_THAT(attend({0, 1}, {3, 4}), Fails("no backward pass"));
}

// Rising times, with ties and with gaps of every size up to 2^55.
std::vector<int64_t> FarFlungTimes(int64_t count) {
  Random random(1);
  std::vector<int64_t> times = {-(int64_t{1} << 40)};
  while (std::ssize(times) < count)
    times.push_back(times.back() + random.Below(3) * random.Below(int64_t{1} << random.Below(55)));
  return times;
}

// Which tensors a bias has.
enum class BiasParts : uint8_t { kDistances, kTimes, kRequests };

// Two sequences that go on through one cache, each at its own pace.
class BiasedSequences {
 public:
  static constexpr int64_t kLength = 300;

  BiasedSequences(const AttentionOptions& options, int64_t dim, DType dtype, BiasParts parts,
                  int64_t distances)
      : options_(options),
        parts_(parts),
        qkv_(RandomNormal({2 * kLength, 3 * dim}).To(dtype)),
        by_distance_(RandomNormal({distances})),
        cache_{Tensor::Empty({3, kLength, 2 * dim}, dtype), Indices::Of({2, 1})} {
    if (parts == BiasParts::kDistances) return;
    by_time_ = RandomNormal({kBiasTimeBuckets});
    cache_.times = Tensor::Zeros({3, kLength}, DType::kI64);
  }

  // Takes the sequences on to these lengths.
  void ExpectOnePassUpTo(std::array<int64_t, 2> ends) {
    const auto [all, whole_bias] = Batch({0, 0}, ends);
    const auto [all_q, all_k, all_v] = all.Split<3>();
    const Tensor whole = CausalAttention(all_q, all_k, all_v, options_, whole_bias).values();
    const Tensor expected = Concat(
        {whole.Rows(lengths_[0], ends[0]), whole.Rows(ends[0] + lengths_[1], whole.rows())}, 0);

    const auto [chunk, bias] = Batch(lengths_, ends);
    const auto [q, k, v] = chunk.Split<3>();
    cache_.starts = Indices::Of({lengths_[0], lengths_[1]});
    for (const bool provisional : {true, false}) {
      cache_.provisional = provisional;
      EXPECT_THAT(CachedAttention(q, k, v, options_, cache_, bias).values(),
                  IsNear(expected, ToleranceOf(qkv_.dtype())))
          << ends[0] << " and " << ends[1];
    }
    // Neither these keys nor these times may stay.
    cache_.provisional = true;
    bias.times.SetZero();
    CachedAttention(q, v, k, options_, cache_, bias);
    lengths_ = ends;
  }

 private:
  // Those rows of each sequence, and a spare one.
  std::pair<Jagged, AttentionBias> Batch(std::array<int64_t, 2> begins,
                                         std::array<int64_t, 2> ends) const {
    const RowRange first = {begins[0], ends[0]};
    const RowRange second = {kLength + begins[1], kLength + ends[1]};
    std::vector<Tensor> rows;
    std::vector<int64_t> times;
    for (const auto [begin, end] : {first, second, RowRange{0, 1}}) {
      rows.push_back(qkv_.Rows(begin, end));
      times.insert(times.end(), times_.begin() + begin, times_.begin() + end);
    }
    AttentionBias bias = {by_distance_, by_time_, Tensor::Of(times)};
    if (parts_ == BiasParts::kRequests)
      bias.requests = Tensor::Of<int64_t>({times_[first.end], times_[second.end]});
    return {{Concat(rows, 0), SegmentsOf({first.size(), second.size()}, 1)}, bias};
  }

  AttentionOptions options_;
  BiasParts parts_;
  // The first sequence, and then the second.
  Tensor qkv_;
  std::vector<int64_t> times_ = FarFlungTimes(2 * kLength + 1);
  Tensor by_distance_;
  Tensor by_time_;
  AttentionCache cache_;
  std::array<int64_t, 2> lengths_ = {0, 0};
};

void ExpectBiasedChunksGiveOnePass(AttentionKind kind, BiasParts parts, DType dtype) {
  using Pair = std::array<int64_t, 2>;
  for (const auto [head_dim, distances] : {Pair{5, 1}, {24, 7}, {64, kMaxBiasDistances}}) {
    SCOPED_TRACE(head_dim);
    BiasedSequences sequences({kind, 2, 100}, 2 * head_dim, dtype, parts, distances);
    for (const Pair ends :
         {Pair{1, 0}, {2, 40}, {2, 41}, {3, 42}, {140, 270}, {299, 271}, {300, 300}})
      sequences.ExpectOnePassUpTo(ends);
  }
}

TEST_P(ContinuingTest, BiasedAttentionInChunksGivesOnePass) {
  for (const AttentionKind kind : {AttentionKind::kHstu, AttentionKind::kSoftmax}) {
    for (const BiasParts parts : {BiasParts::kDistances, BiasParts::kTimes, BiasParts::kRequests}) {
      SCOPED_TRACE(::testing::PrintToString(std::pair(kind, parts)));
      ExpectBiasedChunksGiveOnePass(kind, parts, DType::kF32);
      if (GetParam().is_cuda()) ExpectBiasedChunksGiveOnePass(kind, parts, DType::kBF16);
    }
  }
}

TEST_P(ContinuingTest, AttentionRefusesABiasThatDoesNotSuitTheCache) {
  const Jagged x = RandomJagged({2, 1}, 4);
  const auto attend = [&](const AttentionBias& bias, const Tensor& times) {
    return [=] {
      CachedAttention(x, x, x, {},
                      {.values = Tensor::Zeros({2, 5, 8}, DType::kF32),
                       .slots = Indices::Of({0, 1}),
                       .starts = Indices::Of({0, 0}),
                       .times = times},
                      bias);
    };
  };
  const Tensor kept = Tensor::Zeros({2, 5}, DType::kI64);
  const Tensor by_distance = RandomNormal({4});
  const Tensor by_time = RandomNormal({kBiasTimeBuckets});
  const Tensor times = Tensor::Of<int64_t>({1, 2, 3});
  const auto lacks_times = Fails("the cache's times must be contiguous i64[2, 5]");
  EXPECT_THAT(attend({by_distance, by_time, times}, {}), lacks_times);
  EXPECT_THAT(attend({by_distance, by_time, times}, kept.Rows(0, 1)), lacks_times);
  EXPECT_THAT(attend({by_distance}, kept), Fails("it needs a bias with by_time"));
  EXPECT_THAT(attend({{}, by_time, times}, kept), Fails("by_distance must have from 1 to 256"));
  EXPECT_THAT(attend({by_distance, by_time}, kept), Fails("times must be contiguous i64[3]"));
  EXPECT_THAT(attend({by_distance, by_time, times, times}, kept),
              Fails("requests must be contiguous i64[2]"));
  for (const Tensor& table : {by_distance, by_time}) {
    Tape tape;
    tape.Watch(table);
    EXPECT_THAT(attend({by_distance, by_time, times}, kept), Fails("no backward pass"));
  }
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
