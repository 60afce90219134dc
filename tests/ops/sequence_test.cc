#include "reel/ops/sequence/sequence.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

OpCase ScanCase(const TestShape& shape) {
  // A gate matters only from a sequence's second row on.
  const bool has_pairs = std::ranges::any_of(shape.batch.lengths, [](int64_t n) { return n > 1; });
  return {.inputs = {OpInput::Rows({shape.dim}, 0.5), OpInput::Rows({shape.dim})},
          .op =
              [](const OpArguments& in) {
                return GatedScan(in.Sequences(0), in.Sequences(1)).values();
              },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(shape.rows(), shape.dim, [&](int64_t row, int64_t col) {
                  double state = 0;
                  for (int64_t i = row - in.Position(row); i <= row; ++i)
                    state = in.At(0, i, col) * state + in.At(1, i, col);
                  return state;
                });
              },
          .zero_gradients =
              has_pairs ? std::vector<int>() : std::vector<int>{0, shape.live_rows() > 0 ? 0 : 1}};
}

OpCase MeanOfLiveRowsCase(const TestShape& shape) {
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return MeanOfLiveRows(in.Sequences(0)); },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(1, shape.dim, [&](int64_t, int64_t col) {
                  return SumOver(shape.live_rows(), [&](int64_t row) {
                    return in.At(0, row, col) / static_cast<double>(shape.live_rows());
                  });
                });
              },
          .zero_gradients = shape.IfEmpty({0})};
}

REEL_TEST_OP(GatedScan, OnEachShape(ScanCase));
REEL_TEST_OP(MeanOfLiveRows, OnEachShape(MeanOfLiveRowsCase));

REEL_TEST_ON_EACH_DEVICE(SequenceTest);

TEST_P(SequenceTest, AScanCarriesALongMemoryBothWays) {
  constexpr int64_t kRows = 1000;
  const Jagged ones(Tensor::Full({kRows + 2, 33}, 1, DType::kF32), SegmentsOf({2, kRows}));
  Tape tape;
  tape.Watch(ones.values());
  const Tensor counts = GatedScan(ones.Detach(), ones).values();
  tape.Backward(counts, ones.values());
  const auto table = [](double first, double step) {
    return Tabulate(kRows, 33,
                    [=](int64_t row, int64_t) { return first + step * static_cast<double>(row); });
  };
  EXPECT_THAT(counts.Rows(2, kRows + 2), IsNear(table(1, 1), 0));
  EXPECT_THAT(tape.GradientOf(ones.values()).Rows(2, kRows + 2), IsNear(table(kRows, -1), 0));
}

TEST_P(SequenceTest, AScanGoesOnFromItsCache) {
  const Tensor gates = Sigmoid(RandomNormal({40, 5}));
  const Tensor inputs = RandomNormal({40, 5});
  const Tensor states = Tensor::Empty({3, 5}, DType::kF32);
  const auto scan = [&](int64_t begin, int64_t end, const ScanCache& cache) {
    const Segments one = SegmentsOf({end - begin});
    return GatedScan({gates.Rows(begin, end), one}, {inputs.Rows(begin, end), one}, cache).values();
  };
  const auto part = [&](int64_t begin, int64_t end, bool provisional = false) {
    return scan(begin, end, {states, Indices::Of({2}), Indices::Of({begin}), provisional});
  };
  const Tensor first = part(0, 19);
  part(19, 25, true);
  EXPECT_THAT(Concat({first, part(19, 20), part(20, 40)}, 0), IsNear(scan(0, 40, {}), 1e-6));
  Tape tape;
  tape.Watch(inputs);
  EXPECT_THAT([&] { part(0, 1); }, Fails("with a cache it has no backward pass"));
}

TEST_P(SequenceTest, RowsKnowTheirPositions) {
  const Jagged x = RandomJagged({2, 0, 3}, 4, 1);
  EXPECT_THAT(RowPositionIds(x.segments()).ToVector<int32_t>(), ElementsAre(0, 1, 0, 1, 2, -1));
  std::vector<int64_t> starts = {7, 0, 300};
  starts.resize(x.segments().sequences());
  EXPECT_THAT(RowPositions(x, Indices::Of(starts)).values().ToVector<float>(),
              ElementsAre(7, 8, 300, 301, 302, -1));
}

}  // namespace
}  // namespace reel
