#include "reel/ops/top_targets/top_targets.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

// The softmax of the dense definition: window - d at a token's least distance d, else -inf.
Tensor PlainDistribution(const Segments& rows, const Jagged& tokens,
                         const TopTargetOptions& options) {
  const std::vector<int32_t> owners = rows.owners().ToVector<int32_t>();
  const std::vector<int64_t> starts = rows.offsets().ToVector<int64_t>();
  const std::vector<int64_t> offsets = tokens.segments().offsets().ToVector<int64_t>();
  const std::vector<int32_t> values = tokens.values().ToVector<int32_t>();
  const auto mass = [&](int64_t row, int64_t token) {
    const int32_t b = owners[row];
    for (int64_t d = 0; b >= 0 && d < options.window; ++d) {
      const int64_t at = offsets[b] + row - starts[b] + d;
      if (at < offsets[b + 1] && values[at] == token) return std::exp(static_cast<double>(-d));
    }
    return 0.0;
  };
  double total = 0;
  return Tabulate(rows.rows(), options.vocab, [&](int64_t row, int64_t token) {
    if (token == 0) total = SumOver(options.vocab, [&](int64_t other) { return mass(row, other); });
    return total == 0 ? 0 : mass(row, token) / total;
  });
}

Tensor Densify(const SparseTargets& targets, int64_t vocab) {
  const std::vector<int32_t> ids = targets.ids.ToVector<int32_t>();
  const std::vector<double> weights = targets.weights.ToVector<double>();
  Tensor dense = Tensor::Zeros({targets.ids.rows(), vocab}, DType::kF64, Device::Cpu());
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    if (ids[i] >= 0) dense.span<double>()[i / targets.ids.cols() * vocab + ids[i]] += weights[i];
  }
  return dense;
}

REEL_TEST_ON_EACH_DEVICE(TopTargetsTest);

TEST_P(TopTargetsTest, MatchesTheDenseDefinition) {
  const std::vector<std::pair<BatchShape, std::vector<int64_t>>> batches = {
      {{{}, 0}, {}},
      {{{1}, 0}, {1}},
      {{{3, 0, 7, 4}, 2}, {5, 2, 7, 1}},
      {{{300, 20}, 9}, {340, 21}}};
  for (const auto& [batch, token_lengths] : batches) {
    for (const TopTargetOptions options : {TopTargetOptions{7, 1}, {7, 5}, {60, 16}, {60, 50}}) {
      const Segments rows = SegmentsOf(batch.lengths, batch.spare_rows);
      const Jagged tokens = RandomIds(token_lengths, options.vocab + 3, 4);  // some are no token
      const SparseTargets targets = TopTargetEncoder(options)(rows, tokens);
      EXPECT_EQ(targets.ids.shape(), Shape({rows.rows(), std::min<int64_t>(options.window, 24)}));
      EXPECT_THAT(Densify(targets, options.vocab),
                  IsNear(PlainDistribution(rows, tokens, options), 0, 3e-7));
    }
  }
}

TEST_P(TopTargetsTest, ListsTheNearestFirstAndSkipsPadding) {
  const Jagged tokens(Tensor::Of<int32_t>({4, -100, 4, 2}), SegmentsOf({4}));
  const SparseTargets targets =
      SparseTopTargets(SegmentsOf({2}), tokens, {.vocab = 5, .window = 3});
  EXPECT_THAT(targets.ids.ToVector<int32_t>(), ElementsAre(4, -1, -1, 4, 2, -1));
}

TEST_P(TopTargetsTest, AFarFirstTokenStillGetsAllTheWeight) {
  std::vector<int32_t> values(500, -100);
  values.back() = 3;
  const SparseTargets targets =
      SparseTopTargets(SegmentsOf({1}), {Tensor::Of(values), SegmentsOf({500})}, {5, 500});
  EXPECT_EQ(targets.weights.ToVector<float>()[0], 1);
}

TEST_P(TopTargetsTest, NamesMismatchedSequences) {
  EXPECT_THAT([] { return SparseTopTargets(SegmentsOf({1, 1}), RandomIds({2}, 5), {5, 2}); },
              Fails("tokens has 1 sequences, but rows has 2"));
}

}  // namespace
}  // namespace reel
