#include "reel/ops/attention/attention.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

// Mostly rising, by gaps of many sizes, with a tie and a fall in every few rows.
int64_t EventTimeOf(int64_t row) { return row % 7 == 3 ? -row : row / 2 * (row / 2) * (row / 2); }
int64_t RequestOf(int64_t sequence) { return 1'000'000 * sequence + 5; }

Tensor Times(int64_t count, int64_t (*time_of)(int64_t)) {
  std::vector<int64_t> times(count);
  for (int64_t i = 0; i < count; ++i) times[i] = time_of(i);
  return Tensor::Of(times);
}

// Inputs 3 and 4 are the tables of a bias. With an even number of heads the queries have requests.
AttentionBias BiasOf(const OpArguments& in, const AttentionOptions& options) {
  if (in.inputs.size() < 5) return {in.inputs.size() == 4 ? in[3] : Tensor()};
  return {in[3], in[4], Times(in[0].rows(), EventTimeOf),
          options.heads % 2 == 0 ? Times(in.segments.sequences(), RequestOf) : Tensor()};
}

// How many targets end each sequence. Empty for none.
using Targets = std::vector<int64_t>;

// Where the history ends in the sequence of the live row `i`.
int64_t FirstTarget(const OpArguments& in, const Targets& targets, int64_t i) {
  const int32_t owner = in.segments.owners().data<int32_t>()[i];
  return in.segments.offsets().data<int64_t>()[owner + 1] - (targets.empty() ? 0 : targets[owner]);
}

double PlainBias(const OpArguments& in, const AttentionOptions& options, int64_t first_target,
                 int64_t i, int64_t j) {
  if (in.inputs.size() < 4) return 0;
  const int64_t distance = i == j ? 0 : std::min(i, first_target) - j;
  const double by_distance = in[3].data<double>()[std::min(distance, in[3].size() - 1)];
  if (in.inputs.size() < 5) return by_distance;
  const int64_t next = i + 1 >= first_target ? RequestOf(in.segments.owners().data<int32_t>()[i])
                                             : EventTimeOf(i + 1);
  const int64_t gap = std::abs((options.heads % 2 == 0 ? next : EventTimeOf(i)) - EventTimeOf(j));
  int64_t bucket = std::min<int64_t>(gap, 1);
  for (int64_t power = 2; power <= gap; power *= 2) bucket += gap >= power + power / 2 ? 2 : 1;
  return by_distance + in[4].data<double>()[bucket];
}

// The weights of query `i` on the rows from its sequence's start up to itself.
std::vector<double> PlainWeights(const OpArguments& in, const AttentionOptions& options, int64_t i,
                                 int64_t head, const Targets& targets = {}) {
  const int64_t dim = in[0].cols() / options.heads;
  std::vector<double> weights;
  double total = 0;
  for (int64_t j = i - in.Position(i); j <= i; ++j) {
    const int64_t first_target = FirstTarget(in, targets, i);
    if (j >= first_target && j != i) {
      weights.push_back(0);
      continue;
    }
    const double score = SumOver(
        dim, [&](int64_t d) { return in.At(0, i, head * dim + d) * in.At(1, j, head * dim + d); });
    const double bias = PlainBias(in, options, first_target, i, j);
    total += weights.emplace_back(options.kind == AttentionKind::kHstu
                                      ? PlainSilu(score + bias)
                                      : std::exp(score / std::sqrt(dim) + bias));
  }
  for (double& weight : weights) {
    weight /= options.kind == AttentionKind::kHstu ? static_cast<double>(options.max_len) : total;
  }
  return weights;
}

Tensor PlainAttention(const OpArguments& in, const AttentionOptions& options,
                      const Targets& targets = {}) {
  const int64_t dim = in[0].cols() / options.heads;
  std::vector<double> weights;
  return Tabulate(in[0].rows(), in[0].cols(), [&](int64_t i, int64_t col) {
    if (col % dim == 0) weights = PlainWeights(in, options, i, col / dim, targets);
    return SumOver(std::ssize(weights),
                   [&](int64_t j) { return weights[j] * in.At(2, i - in.Position(i) + j, col); });
  });
}

std::vector<OpCase> AttentionCases(AttentionKind kind, bool biased) {
  struct Sizes {
    std::string name;
    BatchShape batch;
    int64_t heads;
    int64_t head_dim;
    int64_t distances = 5;
    Targets targets;
  };
  const std::vector<Sizes> all = {
      {"Empty", {{}, 0}, 1, 8},
      {"OnlySpareRows", {{0, 0}, 70}, 2, 8},
      {"OneRow", {{1}, 0}, 2, 8},
      {"Odd", {{3, 0, 7, 1}, 2}, 3, 5},
      {"ShortSequences", {std::vector<int64_t>(25, 6), 3}, 2, 32},
      {"AcrossTiles", {{70, 0, 1, 130, 5, 64}, 80}, 2, 64, 100},
      {"AtTileEdges", {{64, 63, 1, 65}, 0}, 1, 24, kMaxBiasDistances},
      {"HeadsOf50", {{70, 9}, 3}, 2, 50},
      {"WideHeads", {{9, 66}, 1}, 1, 128},
      {"PaddedWideHeads", {{20, 50}, 0}, 2, 72},
      {"WidestHeads", {{4, 5}, 1}, 1, kMaxHeadDim},
      {"WidestHeadsAcrossTiles", {{130, 3}, 2}, 2, kMaxHeadDim},
      {"HeadsOf150", {{66, 5}, 0}, 1, 150},
      {"Targets", {{70, 0, 5, 140, 9, 4}, 3}, 2, 32, 100, {9, 0, 5, 100, 0, 1}},
      {"WidestTargets", {{7, 80}, 1}, 1, kMaxHeadDim, 5, {2, 30}},
  };
  std::vector<OpCase> cases;
  for (const Sizes& sizes : all) {
    const AttentionOptions options = {kind, sizes.heads, 7};
    // Scores then have a deviation of a few units, where both nonlinearities bend.
    const double deviation = kind == AttentionKind::kHstu
                                 ? std::pow(4.0 / static_cast<double>(sizes.head_dim), 0.25)
                                 : 1.2;
    const OpInput rows = OpInput::Rows({sizes.heads * sizes.head_dim}, deviation);
    OpCase& made = cases.emplace_back(OpCase{sizes.name, sizes.batch, {rows, rows, rows}});
    if (biased) made.inputs.push_back(OpInput::Weight({sizes.distances}));
    if (biased && sizes.name != "WideHeads")
      made.inputs.push_back(OpInput::Weight({kBiasTimeBuckets}));
    made.op = [=](const OpArguments& in) {
      return CausalAttention(in.Sequences(0), in.Sequences(1), in.Sequences(2), options,
                             BiasOf(in, options),
                             sizes.targets.empty() ? Indices() : Indices::Of(sizes.targets))
          .values();
    };
    made.plain = [=](const OpArguments& in) { return PlainAttention(in, options, sizes.targets); };
    if (sizes.name == "OnlySpareRows") made.zero_gradients = {0, 1, 2};
    if (sizes.name == "OneRow" && kind == AttentionKind::kSoftmax) made.zero_gradients = {0, 1};
    if (biased && (sizes.name == "Empty" || !made.zero_gradients.empty()))
      made.zero_gradients.insert(made.zero_gradients.end(), {3, 4});
  }
  return cases;
}

// q, k and v as column views, whose gradients land side by side in one buffer.
OpCase ProjectionCase() {
  const AttentionOptions options = {AttentionKind::kHstu, 2, 7};
  const auto parts = [](const OpArguments& in) { return in.Sequences(0).Split<4>(); };
  return {.name = "Views",
          .batch = {{5, 70}, 2},
          .inputs = {OpInput::Rows({64})},
          .op =
              [=](const OpArguments& in) {
                const auto [unused, v, q, k] = parts(in);
                return CausalAttention(q, k, v, options).values();
              },
          .plain =
              [=](const OpArguments& in) {
                const auto [unused, v, q, k] = parts(in);
                return PlainAttention({{q.values(), k.values(), v.values()}, in.segments}, options);
              }};
}

// The plain version reads the mask off a call in which all weights are 1 / n and v is the identity.
template <int64_t kDim>
OpCase DroppingCase(AttentionKind kind) {
  constexpr double kRate = 0.25;
  const AttentionOptions options = {kind, 2, 7, kRate};
  const OpInput rows = OpInput::Rows({2 * kDim}, 0.5);
  const auto plain = [=](const OpArguments& in) {
    const Jagged blank(Tensor::Zeros(in[0].shape(), DType::kF64), in.segments);
    const Tensor identity = Tabulate(in[0].rows(), 2 * kDim, [&](int64_t row, int64_t col) {
      return in.Position(row) == col % kDim ? 1 : 0;
    });
    const OpArguments mask = {
        {CausalAttention(blank, blank, blank.With(identity), {AttentionKind::kSoftmax, 2, 7, kRate})
             .values()}};
    std::vector<double> weights;
    int64_t dropped = 0;
    int64_t pairs = 0;
    Tensor out = Tabulate(in[0].rows(), 2 * kDim, [&](int64_t i, int64_t col) {
      if (col % kDim == 0) weights = PlainWeights(in, options, i, col / kDim);
      return SumOver(std::ssize(weights), [&](int64_t j) {
        const bool kept = mask.At(0, i, col / kDim * kDim + j) > 0;
        ++pairs;
        dropped += kept ? 0 : 1;
        return kept ? weights[j] / (1 - kRate) * in.At(2, i - in.Position(i) + j, col) : 0;
      });
    });
    EXPECT_NEAR(static_cast<double>(dropped) / static_cast<double>(pairs), kRate, 0.02);
    return out;
  };
  return {.name = (kind == AttentionKind::kHstu ? "Hstu" : "Softmax") + std::to_string(kDim),
          .batch = {{20, kDim - 2}, 2},
          .inputs = {rows, rows, rows},
          .op =
              [=](const OpArguments& in) {
                return CausalAttention(in.Sequences(0), in.Sequences(1), in.Sequences(2), options)
                    .values();
              },
          .plain = plain};
}

REEL_TEST_OP(AttentionWithDropout, (std::vector{DroppingCase<80>(AttentionKind::kSoftmax),
                                                DroppingCase<50>(AttentionKind::kSoftmax),
                                                DroppingCase<64>(AttentionKind::kHstu),
                                                DroppingCase<136>(AttentionKind::kHstu)}));
REEL_TEST_OP(SoftmaxAttention, AttentionCases(AttentionKind::kSoftmax, false));
REEL_TEST_OP(HstuAttention, AttentionCases(AttentionKind::kHstu, false));
REEL_TEST_OP(BiasedSoftmaxAttention, AttentionCases(AttentionKind::kSoftmax, true));
REEL_TEST_OP(BiasedHstuAttention, AttentionCases(AttentionKind::kHstu, true));
REEL_TEST_OP(AttentionOfOneProjection, std::vector{ProjectionCase()});

REEL_TEST_ON_EACH_DEVICE(AttentionTest);

TEST_P(AttentionTest, SoftmaxSurvivesHugeScores) {
  const Segments segments = SegmentsOf({100});
  for (const DType dtype : {DType::kF32, GetParam().is_cuda() ? DType::kBF16 : DType::kF64}) {
    const Jagged q(RandomNormal({100, 16}, 100).To(dtype), segments);
    const Tensor ones = Tensor::Full({100, 16}, 1, dtype);
    EXPECT_THAT(CausalAttention(q, q, q.With(ones), {}).values(), IsNear(ones, 1e-2));
  }
}

// Each sequence has two rows. The second gets SiLU of its gap's bucket.
TEST_P(AttentionTest, TheLeastAndTheWidestGapOfEachBucketFallIntoIt) {
  // The bucket after the last begins at 2^64, which wraps to 0.
  const auto least_gap = [](uint64_t bucket) {
    return bucket < 2 ? bucket : (2 + bucket % 2) << (bucket / 2 - 1);
  };
  constexpr int64_t kEarliest = std::numeric_limits<int64_t>::min();
  std::vector<int64_t> times;
  std::vector<float> expected;
  for (uint64_t bucket = 0; bucket < kBiasTimeBuckets; ++bucket) {
    for (const uint64_t gap : {least_gap(bucket), least_gap(bucket + 1) - 1}) {
      const auto later = static_cast<int64_t>(kEarliest + gap);
      const auto weight = static_cast<float>(PlainSilu(static_cast<double>(bucket)));
      times.insert(times.end(), {kEarliest, later, later, kEarliest});
      expected.insert(expected.end(), {0, weight, 0, weight});
    }
  }
  const int64_t rows = std::ssize(times);
  for (const DType dtype : {DType::kF32, GetParam().is_cuda() ? DType::kBF16 : DType::kF64}) {
    const AttentionBias bias = {
        .by_distance = Tensor::Zeros({1}, SumType(dtype)),
        .by_time = RowNumbers(kBiasTimeBuckets).Reshape({kBiasTimeBuckets}).To(SumType(dtype)),
        .times = Tensor::Of(times)};
    const Jagged zeros(Tensor::Zeros({rows, 1}, dtype),
                       SegmentsOf(std::vector<int64_t>(rows / 2, 2)));
    const Jagged ones = zeros.With(Tensor::Full({rows, 1}, 1, dtype));
    const Tensor out = CausalAttention(zeros, zeros, ones, {AttentionKind::kHstu}, bias).values();
    EXPECT_THAT(out.To(DType::kF32).ToVector<float>(),
                ::testing::Pointwise(::testing::FloatNear(0.05), expected))
        << dtype;
  }
}

TEST_P(AttentionTest, ATargetGetsWhatItWouldAsTheOnlyOne) {
  constexpr int64_t kHistory = 6;
  constexpr int64_t kRows = 10;
  const Tensor x = RandomNormal({kRows, 8});
  const AttentionBias whole = {RandomNormal({kRows}), RandomNormal({kBiasTimeBuckets}),
                               Times(kRows, EventTimeOf), Times(1, RequestOf)};
  for (const AttentionKind kind : {AttentionKind::kSoftmax, AttentionKind::kHstu}) {
    // The result for the history and the targets from `begin` to `end`.
    const auto attend = [&](int64_t begin, int64_t end) {
      const int64_t count = kHistory + end - begin;
      const auto select = [&](const Tensor& all) {
        Tensor some = all.Rows(0, count).EmptyLike();
        some.Rows(0, kHistory).CopyFrom(all.Rows(0, kHistory));
        some.Rows(kHistory, count).CopyFrom(all.Rows(begin, end));
        return some;
      };
      const Jagged rows(select(x), SegmentsOf({count}));
      AttentionBias bias = whole;
      bias.times = select(whole.times);
      return CausalAttention(rows, rows, rows, {kind, 2}, bias, Indices::Of({end - begin}))
          .values();
    };
    const Tensor together = attend(kHistory, kRows);
    EXPECT_THAT(together.Rows(0, kHistory), IsNear(attend(kRows, kRows), 1e-5));
    for (int64_t target = kHistory; target < kRows; ++target) {
      EXPECT_THAT(together.Rows(target, target + 1),
                  IsNear(attend(target, target + 1).Rows(kHistory, kHistory + 1), 1e-5));
    }
  }
}

TEST_P(AttentionTest, NamesWhatIsWrong) {
  const Jagged x = RandomJagged({2}, 6);
  const Jagged wide = RandomJagged({2}, 257);
  EXPECT_THAT([&] { return CausalAttention(x, x, x, {.heads = 4}); },
              Fails("does not divide into 4 heads"));
  EXPECT_THAT([&] { return CausalAttention(x, wide, x, {}); },
              Fails("CausalAttention: k must be [2, 6]"));
  EXPECT_THAT([&] { return CausalAttention(wide, wide, wide, {}); },
              Fails("exceed the limit of 256"));
  const Tensor table = RandomNormal({kBiasTimeBuckets});
  EXPECT_THAT([&] { return CausalAttention(x, x, x, {}, {.by_time = table}); },
              Fails("by_distance must have from 1 to 256 values"));
  EXPECT_THAT([&] { return CausalAttention(x, x, x, {}, {table, table}); }, Fails("times must be"));
  const auto with_targets = [&](const Targets& targets) {
    return [=] { return CausalAttention(x, x, x, {}, {}, Indices::Of(targets)); };
  };
  EXPECT_THAT(with_targets({3}),
              Fails("CausalAttention: num_targets[0] is 3, but that sequence of 2 rows"));
  EXPECT_THAT(with_targets({-1}), Fails("num_targets[0] is -1"));
  EXPECT_THAT(with_targets({1, 1}), Fails("num_targets must be"));
}

}  // namespace
}  // namespace reel
