// Where the ops depart from upstream, in the order of the table in docs/upstream.md.
#include <limits>

#include "reel/ops/conv/conv.h"
#include "reel/ops/position/position.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The bucket of the time from each of `earlier` to the same entry of `later`.
std::vector<float> BucketsOf(const std::vector<int64_t>& earlier, const std::vector<int64_t>& later,
                             const TimeBuckets& rule) {
  const int64_t rows = std::ssize(earlier);
  const Jagged zeros(Tensor::Zeros({rows, 1}, DType::kF32),
                     SegmentsOf(std::vector<int64_t>(rows, 1)));
  return AddTimestampPositions(zeros, {Tensor::Of(earlier), Tensor::Of(later)}, RowNumbers(1),
                               RowNumbers(rule.buckets + 1), {TimeAnchor::kRequest, rule})
      .values()
      .ToVector<float>();
}

// `edge(k)` is the least gap of bucket k. Probes it, and the gaps on either side.
void ExpectEdges(const TimeBuckets& rule, int64_t first, int64_t last,
                 const std::function<int64_t(int64_t)>& edge) {
  constexpr int64_t kStart = -1'700'000'000;
  std::vector<int64_t> later;
  std::vector<int64_t> expected;
  for (int64_t k = first; k <= last; ++k) {
    for (const int64_t beside : {-1, 0, 1}) {
      later.push_back(kStart + edge(k) + beside);
      expected.push_back(std::min(beside < 0 ? k - 1 : k, rule.buckets));
    }
  }
  EXPECT_THAT(BucketsOf(std::vector(later.size(), kStart), later, rule),
              ElementsAreArray(expected));
}

REEL_TEST_ON_EACH_DEVICE(DepartureTest);

TEST_P(DepartureTest, SqrtBucketsAreExactAtAndBesideEveryEdge) {
  ExpectEdges({}, 1, 2050, [](int64_t k) { return 60 * k * k; });
  // In nanoseconds, where an f64 cannot tell the gaps apart.
  ExpectEdges({.increment = 60e9}, 1, 2050, [](int64_t k) { return 60'000'000'000 * k * k; });
  // Thirds and sevenths, which round in any float.
  ExpectEdges({.increment = 7, .scale = 3, .delta = 2}, 3, 2050,
              [](int64_t k) { return (7 * k * k + 8) / 9 - 2; });
}

TEST_P(DepartureTest, LnBucketsAreExactAtAndBesideEveryEdge) {
  // NOLINTBEGIN(google-runtime-float): the edges have more digits than a double.
  const auto above_exp = [](long double x, long double factor) {
    return static_cast<int64_t>(std::ceil(factor * std::exp(x)));
  };
  ExpectEdges({BucketFunction::kLn}, 1, 32, [&](int64_t k) { return above_exp(k, 60); });
  ExpectEdges({BucketFunction::kLn, 1, 3, 1}, 6, 100,
              [&](int64_t k) { return above_exp(k / 3.0L, 1) - 1; });
  // NOLINTEND(google-runtime-float)
  // ceil(e^36) and on, up to the last that an i64 holds, from 60-digit arithmetic.
  static constexpr std::array<int64_t, 8> kPowers = {
      4311231547115196,   11719142372802612,  31855931757113757,   86593400423993747,
      235385266837019986, 639843493530054950, 1739274941520501048, 4727839468229346562};
  ExpectEdges({BucketFunction::kLn, 1}, 36, 43, [](int64_t k) { return kPowers.at(k - 36); });
}

TEST_P(DepartureTest, ExtremeTimesDoNotOverflow) {
  using Limits = std::numeric_limits<int64_t>;
  const std::vector<int64_t> earlier = {Limits::min(), Limits::max(), Limits::max() - 60};
  const std::vector<int64_t> later = {Limits::max(), Limits::min(), Limits::max()};
  EXPECT_THAT(BucketsOf(earlier, later, {}), ElementsAre(2048, 0, 1));
  EXPECT_THAT(BucketsOf(earlier, later, {BucketFunction::kLn}), ElementsAre(40, 0, 0));
}

// The gradient of each table, where all rows take row 0.
std::vector<Tensor> GradientsOfOneRow(const Tensor& dy, DType table_dtype) {
  const Jagged x(dy.Clone(), SegmentsOf({dy.rows()}));
  std::vector<Tensor> tables(3);
  Tape tape;
  for (Tensor& table : tables) tape.Watch(table = Tensor::Zeros({1, dy.cols()}, table_dtype));
  const Jagged out =
      AddTimestampPositions(AddPositions(x, tables[0]), {Tensor::Zeros({dy.rows()}, DType::kI64)},
                            tables[1], tables[2], {.time = {.buckets = 0}});
  tape.Backward(out.values(), dy);
  for (Tensor& table : tables) table = tape.GradientOf(table);
  return tables;
}

TEST_P(DepartureTest, TableGradientsSumInF32AndRepeat) {
  // A sum in bf16 would stop growing at 256.
  const Tensor ones = Tensor::Full({5120, 16}, 1, DType::kBF16);
  const Tensor noise = RandomNormal(ones.shape()).To(DType::kBF16);
  for (const DType dtype : {DType::kBF16, DType::kF32}) {
    for (const Tensor& gradient : GradientsOfOneRow(ones, dtype))
      EXPECT_THAT(gradient.ToVector<float>(), Each(5120));
    const std::vector<Tensor> first = GradientsOfOneRow(noise, dtype);
    const std::vector<Tensor> again = GradientsOfOneRow(noise, dtype);
    for (size_t i = 0; i < first.size(); ++i) EXPECT_THAT(again[i], IsIdenticalTo(first[i]));
  }
}

TEST_P(DepartureTest, AStridedConvCacheIsUpdated) {
  const Jagged x = RandomJagged({1, 1, 1}, 4);
  const Tensor kernels = RandomNormal({3, 4, 4});
  for (const int64_t offset : {8, 1}) {
    const Tensor wide = RandomNormal({3, 32});
    const Tensor expected = wide.Clone();
    const auto view_of = [&](const Tensor& whole) {
      return whole.Columns(offset, offset + 16).Reshape({3, 4, 4});
    };
    const Tensor packed = view_of(wide).Clone();
    EXPECT_THAT(DynamicConvolveStep(x.values(), kernels, {view_of(wide)}),
                IsIdenticalTo(DynamicConvolveStep(x.values(), kernels, {packed})));
    EXPECT_THAT(DynamicConvolve(x, kernels, {view_of(wide)}).values(),
                IsIdenticalTo(DynamicConvolve(x, kernels, {packed}).values()));
    view_of(expected).CopyFrom(packed);
    EXPECT_THAT(wide, IsIdenticalTo(expected));
  }
}

TEST_P(DepartureTest, TheConvStepSumsInF32AndRefusesMixedDtypes) {
  for (const DType dtype : {DType::kBF16, DType::kF16}) {
    // In either dtype 4096 + 1 is 4096.
    const Tensor cache = Tabulate(2, 4, [](int64_t, int64_t w) { return w == 1 ? 4096 : 1; })
                             .Reshape({1, 2, 4})
                             .To(dtype)
                             .To(GetParam());
    const Tensor x = Tensor::Full({1, 2}, -4096, dtype);
    const Tensor ones = Tensor::Full({1, 2, 4}, 1, dtype);
    EXPECT_THAT(DynamicConvolveStep(x, ones, {cache}).ToVector<float>(), Each(2));
    EXPECT_THAT([&] { return DynamicConvolveStep(x, ones.To(DType::kF32), {cache}); },
                AllOf(Fails("kernels must be"), Fails("got f32[1, 2, 4]")));
    EXPECT_THAT([&] { return DynamicConvolveStep(x, ones, {cache.To(DType::kF32)}); },
                AllOf(Fails("the cache must be"), Fails("got f32[1, 2, 4]")));
  }
}

TEST_P(DepartureTest, TimesAreI64Only) {
  const TimestampPositionEmbedding embedding({.dim = 4, .positions = 3});
  for (const DType dtype : {DType::kF32, DType::kI32}) {
    EXPECT_THAT([&] { return embedding(RandomJagged({2}, 4), {Tensor::Zeros({2}, dtype)}); },
                Fails("the times of events must be contiguous i64[2]"));
  }
}

TEST_P(DepartureTest, WhatWouldReadOutOfBoundsIsRightOrAnError) {
  const Jagged zeros(Tensor::Zeros({5, 1}, DType::kF32), Segments::FromOffsets({0, 2, 5}));
  const Tensor table = RowNumbers(8);
  EXPECT_THAT(
      [&] {
        return AddTimestampPositions(zeros, {Tensor::Zeros({5}, DType::kI64)}, table,
                                     RowNumbers(2048));
      },
      Fails("buckets 0 to 2048 do not fit the time table, f32[2048, 1]"));
  EXPECT_THAT([&] { return AddPositions(zeros, table, 1, Indices::Of({1, 8})); },
              Fails("high_inds holds 8, but the table has 8 rows"));

  Tape tape;
  tape.Watch(table);
  const Tensor past_the_sequence = AddPositions(zeros, table, 1, Indices::Of({7, 1})).values();
  tape.Backward(past_the_sequence, Tensor::Full({5, 1}, 1, DType::kF32));
  EXPECT_THAT(past_the_sequence.ToVector<float>(), ElementsAre(0, 1, 0, 1, 1));
  EXPECT_THAT(tape.GradientOf(table).ToVector<float>(), ElementsAre(2, 3, 0, 0, 0, 0, 0, 0));

  EXPECT_THAT([] { return Segments::FromOffsets({0, 4, 3}); }, Fails("offsets fall from 4 to 3"));
  EXPECT_THAT([] { return Segments::FromOffsets({1, 4}); }, Fails("offsets must start at 0"));
  EXPECT_THAT([&] { return Jagged(zeros.values(), Segments::FromOffsets({0, 2, 6})); },
              Fails("does not match segments of 6 rows"));
}

}  // namespace
}  // namespace reel
