#include "reel/ops/lists/lists.h"

#include <numeric>

#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The sum of `term(row)` over the rows of one sequence.
double SumOverList(const TestShape& shape, int64_t list,
                   const std::function<double(int64_t)>& term) {
  const std::vector<int64_t>& lengths = shape.batch.lengths;
  const int64_t first = std::reduce(lengths.begin(), lengths.begin() + list);
  return SumOver(lengths[list], [&](int64_t i) { return term(first + i); });
}

// The sequence that has `row`, or -1.
int64_t ListOf(const TestShape& shape, int64_t row) {
  for (int64_t list = 0; const int64_t length : shape.batch.lengths) {
    row -= length;
    if (row < 0) return list;
    ++list;
  }
  return -1;
}

int64_t ListsIn(const TestShape& shape) { return std::ssize(shape.batch.lengths); }

OpCase SumEachCase(const TestShape& shape) {
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return SumEach(in.Sequences(0), 0.5); },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(ListsIn(shape), shape.dim, [&](int64_t list, int64_t col) {
                  return SumOverList(shape, list, [&](int64_t row) {
                    return in.At(0, row, col) / std::sqrt(shape.batch.lengths[list]);
                  });
                });
              }};
}

OpCase RepeatEachCase(const TestShape& shape) {
  return {.inputs = {OpInput::Weight({ListsIn(shape), shape.dim})},
          .op = [](const OpArguments& in) { return RepeatEach(in[0], in.segments); },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(shape.rows(), shape.dim, [&](int64_t row, int64_t col) {
                  return ListOf(shape, row) < 0 ? 0 : in.At(0, ListOf(shape, row), col);
                });
              }};
}

OpCase LogSumExpEachCase(const TestShape& shape) {
  return {.inputs = {OpInput::Rows({1}, 3)},
          .op =
              [](const OpArguments& in) {
                return LogSumExpEach({Cast(in[0], SumType(in[0].dtype())), in.segments});
              },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(ListsIn(shape), 1, [&](int64_t list, int64_t) {
                  const double sum = SumOverList(
                      shape, list, [&](int64_t row) { return std::exp(in.At(0, row)); });
                  return sum > 0 ? std::log(sum) : 0;
                });
              }};
}

OpCase ScoreEachCase(const TestShape& shape) {
  constexpr int32_t kItems = 9;
  std::vector<int32_t> ids(shape.rows());
  for (int32_t row = 0; row < shape.rows(); ++row) ids[row] = (4 + 3 * row) % (kItems + 1) - 1;
  return {.inputs = {OpInput::Weight({ListsIn(shape), shape.dim}),
                     OpInput::Weight({kItems, shape.dim})},
          .op =
              [=](const OpArguments& in) {
                return ScoreEach(in[0], in[1], {Tensor::Of(ids), in.segments});
              },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(shape.rows(), 1, [&](int64_t row, int64_t) {
                  const int64_t list = ListOf(shape, row);
                  return SumOver(list < 0 || ids[row] < 0 ? 0 : shape.dim, [&](int64_t col) {
                    return in.At(0, list, col) * in.At(1, ids[row], col);
                  });
                });
              },
          .zero_gradients = shape.IfEmpty({1})};
}

// Most entries have one id, so that its gradient is summed in several pieces.
OpCase GatherSumsCase(const TestShape& shape) {
  constexpr int32_t kTokens = 9;
  constexpr int64_t kWidth = 7;
  const auto id = [](int64_t entry) { return entry % 3 != 1 ? 4 : entry % (kTokens + 1) - 1; };
  const auto weight = [](int64_t entry) { return static_cast<double>(entry % 5 + 1) / 8; };
  const int64_t rows = shape.live_rows();
  std::vector<int64_t> ids(rows * kWidth);
  std::vector<float> weights(ids.size());
  for (int64_t entry = 0; entry < std::ssize(ids); ++entry) {
    ids[entry] = id(entry);
    weights[entry] = static_cast<float>(weight(entry));
  }
  return {.inputs = {OpInput::Weight({kTokens, shape.dim})},
          .op =
              [=](const OpArguments& in) {
                return GatherSums(in[0], Tensor::Of(ids).Reshape({rows, kWidth}),
                                  Tensor::Of(weights).Reshape({rows, kWidth}));
              },
          .plain =
              [=](const OpArguments& in) {
                return Tabulate(rows, shape.dim, [&](int64_t row, int64_t col) {
                  return SumOver(kWidth, [&](int64_t place) {
                    const int64_t entry = row * kWidth + place;
                    return id(entry) < 0 ? 0 : weight(entry) * in.At(0, id(entry), col);
                  });
                });
              },
          .zero_gradients = shape.IfEmpty({0})};
}

REEL_TEST_CASES(GatherSums, OpTest, OnEachShape(GatherSumsCase));
REEL_TEST_OP(SumEach, OnEachShape(SumEachCase));
REEL_TEST_CASES(RepeatEach, OpTest, OnEachShape(RepeatEachCase));
REEL_TEST_CASES(LogSumExpEach, OpTest, OnEachShape(LogSumExpEachCase));
REEL_TEST_CASES(ScoreEach, OpTest, OnEachShape(ScoreEachCase));

REEL_TEST_ON_EACH_DEVICE(GatherSumsTest);

TEST_P(GatherSumsTest, AGradientOfOnesCountsEachIdHoweverCommon) {
  for (const int64_t count : {1, 50, 30'000}) {  // the last takes another sort
    const Tensor table = RandomNormal({count, 24});
    Random random(count);
    std::vector<int32_t> ids(5 * 4001);
    std::vector<float> expected(table.size());
    for (int32_t& id : ids) {
      id = static_cast<int32_t>(std::pow(count + 2, random.Uniform())) - 2;
      for (int col = 0; id >= 0 && col < 24; ++col) ++expected[24 * id + col];
    }
    Tape tape;
    tape.Watch(table);
    const Tensor sums = GatherSums(table, Tensor::Of(ids).Reshape({4001, 5}),
                                   Tensor::Full({4001, 5}, 1, DType::kF32));
    tape.Backward(sums, Tensor::Full(sums.shape(), 1, DType::kF32));
    EXPECT_EQ(tape.GradientOf(table).ToVector<float>(), expected);
  }
}

}  // namespace
}  // namespace reel
