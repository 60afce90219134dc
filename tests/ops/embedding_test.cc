#include "reel/ops/embedding/embedding.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

constexpr int64_t kTableRows = 9;

// Half of all rows take id 4, so that its run spans several tiles. Some have none.
int32_t IdOf(int64_t row) {
  return row % 2 == 0 ? 4 : static_cast<int32_t>(row * 7 % (kTableRows + 1)) - 1;
}

OpCase GatherCase(const TestShape& shape) {
  const auto op = [=](const OpArguments& in) {
    std::vector<int32_t> ids(shape.rows());
    for (int64_t row = 0; row < shape.rows(); ++row) ids[row] = row == 3 ? -1 : IdOf(row);
    return GatherRows(in[0], Tensor::Of(ids), 1.5);
  };
  const auto plain = [=](const OpArguments& in) {
    return Tabulate(shape.rows(), shape.dim,
                    [&](int64_t i, int64_t j) { return i == 3 ? 0 : 1.5 * in.At(0, IdOf(i), j); });
  };
  return {.inputs = {OpInput::Weight({kTableRows, shape.dim})},
          .op = op,
          .plain = plain,
          .zero_gradients = shape.IfEmpty({0})};
}

OpCase LastRowsCase(const TestShape& shape) {
  const auto plain = [=](const OpArguments& in) {
    const std::vector<int64_t> offsets = in.segments.offsets().ToVector<int64_t>();
    return Tabulate(in.segments.sequences(), shape.dim, [&](int64_t b, int64_t j) {
      return offsets[b] == offsets[b + 1] ? 0 : in.At(0, offsets[b + 1] - 1, j);
    });
  };
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return LastRows(in.Sequences(0)); },
          .plain = plain};
}

REEL_TEST_OP(GatherRows, OnEachShape(GatherCase));
REEL_TEST_OP(LastRows, OnEachShape(LastRowsCase));

REEL_TEST_ON_EACH_DEVICE(EmbeddingTest);

TEST_P(EmbeddingTest, AGradientOfOnesCountsEachId) {
  for (const int64_t count : {1, 3, 700, 16'384, 30'000}) {  // the last takes another sort
    const Tensor table = RandomNormal({count, 1});
    const Tensor ids = RandomIds({20'000}, count, 77).values();
    std::vector<float> expected(count);
    for (const int32_t id : ids.Rows(0, 20'000).ToVector<int32_t>()) ++expected[id];
    Tape tape;
    tape.Watch(table);
    tape.Backward(GatherRows(table, ids), Tensor::Full({ids.size(), 1}, 1, DType::kF32));
    EXPECT_EQ(tape.GradientOf(table).ToVector<float>(), expected);
  }
}

TEST_P(EmbeddingTest, CopyRowsKeepsTheDtypeAndMarksWhatIsMissing) {
  const Tensor ids = Tensor::Of<int32_t>({1, -1, 0});
  EXPECT_THAT(CopyRows(Tensor::Of<int32_t>({1, 2, 3, 4}).Reshape({2, 2}), ids).ToVector<int32_t>(),
              ElementsAre(3, 4, -1, -1, 1, 2));
  EXPECT_THAT(CopyRows(Tensor::Of<float>({0.1F, 0.2F}).Reshape({2, 1}), ids).ToVector<float>(),
              ElementsAre(0.2F, 0, 0.1F));
}

TEST_P(EmbeddingTest, Gradients) {
  Embedding embedding({.count = 5, .dim = 3, .scale = 2});
  EXPECT_THAT(GradCheck(embedding, RandomIds({4, 0, 3}, 5, 1)), Passes());
}

TEST(GatherRowsTest, NamesAnIdPastTheTable) {
  EXPECT_THAT([] { return GatherRows(RandomNormal({3, 2}), Tensor::Of<int32_t>({0, 3})); },
              Fails("GatherRows: ids holds id 3, but the table has 3 rows"));
}

}  // namespace
}  // namespace reel
