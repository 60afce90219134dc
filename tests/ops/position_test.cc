#include "reel/ops/position/position.h"

#include <limits>

#include "reel/tests/support.h"

namespace reel {
namespace {

constexpr int64_t kPositions = 6;

double PlainPosition(const OpArguments& in, int64_t i, int64_t j) {
  return in.At(0, i, j) +
         (in.Position(i) < 0 ? 0 : in.At(1, std::min(in.Position(i), kPositions - 1), j));
}

OpCase PositionCase(const TestShape& shape) {
  return {.inputs = {OpInput::Rows({shape.dim}), OpInput::Weight({kPositions, shape.dim})},
          .op = [](const OpArguments& in) { return AddPositions(in.Sequences(0), in[1]).values(); },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(shape.rows(), shape.dim,
                                [&](int64_t i, int64_t j) { return PlainPosition(in, i, j); });
              },
          .zero_gradients = shape.IfEmpty({1})};
}

// Gaps run from ties to more than the last bucket, and some go backwards.
int64_t TimeOf(int64_t row) {
  return 1'700'000'000 + (row / 2) * (row / 2) * 37 - (row % 7 == 3 ? 900 : 0);
}

OpCase TimestampCase(const TestShape& shape, const TimeBuckets& rule) {
  const auto op = [=](const OpArguments& in) {
    std::vector<int64_t> times(shape.rows());
    for (int64_t row = 0; row < shape.rows(); ++row) times[row] = TimeOf(row);
    return AddTimestampPositions(in.Sequences(0), Tensor::Of(times), in[1], in[2], rule).values();
  };
  const auto plain = [=](const OpArguments& in) {
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t j) {
      const auto gap = static_cast<double>(in.Position(i) > 0 ? TimeOf(i) - TimeOf(i - 1) : 0);
      const double x = std::max(gap + rule.delta, 1e-6) / rule.increment;
      const double f = rule.function == BucketFunction::kLn ? std::log(x) : std::sqrt(x);
      const int64_t bucket =
          std::clamp<int64_t>(static_cast<int64_t>(rule.scale * f), 0, rule.buckets);
      return PlainPosition(in, i, j) + (in.Position(i) < 0 ? 0 : in.At(2, bucket, j));
    });
  };
  return {.inputs = {OpInput::Rows({shape.dim}), OpInput::Weight({kPositions, shape.dim}),
                     OpInput::Weight({rule.buckets + 1, shape.dim})},
          .op = op,
          .plain = plain,
          .zero_gradients = shape.IfEmpty({1, 2})};
}

REEL_TEST_OP(AddPositions, OnEachShape(PositionCase));
REEL_TEST_OP(SqrtTimestamps, OnEachShape([](const TestShape& shape) {
               return TimestampCase(shape, {.buckets = 9});
             }));
REEL_TEST_OP(LnTimestamps, OnEachShape([](const TestShape& shape) {
               return TimestampCase(shape, {BucketFunction::kLn, 1, 3, 1, 24});
             }));

// The bucket of each gap, read from a table whose rows hold their own numbers.
std::vector<float> BucketsOf(const std::vector<int64_t>& times, const TimeBuckets& rule) {
  const int64_t rows = std::ssize(times);
  const Tensor numbers =
      Tabulate(rule.buckets + 1, 1, [](int64_t i, int64_t) { return static_cast<double>(i); });
  const Jagged zeros(Tensor::Zeros({rows, 1}, DType::kF32), SegmentsOf({rows}));
  return AddTimestampPositions(zeros, Tensor::Of(times), Tensor::Zeros({1, 1}, DType::kF32),
                               numbers.To(DType::kF32).To(CurrentDevice()), rule)
      .values()
      .ToVector<float>();
}

REEL_TEST_ON_EACH_DEVICE(PositionTest);

TEST_P(PositionTest, TheModelsBucketsChangeExactlyAtTheirEdges) {
  const TimeBuckets rule = {BucketFunction::kLn, 1, 3, 1, 2048};
  for (int bucket = 6; bucket < 70; ++bucket) {
    const auto edge = static_cast<int64_t>(std::ceil(std::exp(bucket / 3.0L))) - 1;
    EXPECT_THAT(BucketsOf({0, edge - 1, 2 * edge - 1}, rule), ElementsAre(0, bucket - 1, bucket));
  }
}

TEST_P(PositionTest, ExtremeTimesDoNotOverflow) {
  using Limits = std::numeric_limits<int64_t>;
  EXPECT_THAT(BucketsOf({Limits::min(), Limits::max(), Limits::min()}, {}),
              ElementsAre(0, 2048, 0));
}

TEST_P(PositionTest, Gradients) {
  PositionEmbedding positions({.dim = 3, .positions = 4});
  EXPECT_THAT(GradCheck(positions, RandomJagged({6, 0, 2}, 3)), Passes());
  TimestampPositionEmbedding timed({.dim = 3, .positions = 4, .time = {.buckets = 5}});
  EXPECT_THAT(GradCheck(timed, RandomJagged({3, 0, 1}, 3), Tensor::Of<int64_t>({0, 100, 9000, 5})),
              Passes());
}

TEST_P(PositionTest, RefusesFloatTimesAndAShortTable) {
  const Jagged x = RandomJagged({2}, 4);
  const Tensor table = RandomNormal({3, 4});
  EXPECT_THAT(
      [&] { return AddTimestampPositions(x, RandomNormal({2}), table, table, {.buckets = 2}); },
      Fails("times must be contiguous i64[2]"));
  EXPECT_THAT([&] { return AddTimestampPositions(x, Tensor::Of<int64_t>({1, 2}), table, table); },
              Fails("time_table must be [2049, 4]"));
}

}  // namespace
}  // namespace reel
