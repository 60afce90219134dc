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

REEL_TEST_OP(SumEach, OnEachShape(SumEachCase));
REEL_TEST_CASES(RepeatEach, OpTest, OnEachShape(RepeatEachCase));
REEL_TEST_CASES(LogSumExpEach, OpTest, OnEachShape(LogSumExpEachCase));
REEL_TEST_CASES(ScoreEach, OpTest, OnEachShape(ScoreEachCase));

}  // namespace
}  // namespace reel
