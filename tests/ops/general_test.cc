// The ops that Reel's own model does not need, but a user's module may.
#include <numbers>
#include <numeric>

#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/elementwise/losses.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using In = const OpArguments&;
using ElementOf = std::function<double(In, int64_t row, int64_t col)>;

// Rows that are more than a block of threads wide, and no multiple of a pack.
constexpr int64_t kFewRows = 5;
constexpr int64_t kFewCols = 267;

OpInput Full() { return OpInput::Rows({kFewCols}); }

OpCase Case(std::string name, std::vector<OpInput> inputs, std::function<Tensor(In)> op,
            const ElementOf& element, const Shape& out = {kFewRows, kFewCols}) {
  return {.name = std::move(name),
          .batch = {{kFewRows}},
          .inputs = std::move(inputs),
          .op = std::move(op),
          .plain = [=](In in) {
            return Tabulate(out.rows(), out.cols(),
                            [&](int64_t i, int64_t j) { return element(in, i, j); });
          }};
}

OpCase Unary(std::string name, Tensor (*op)(const Tensor&), double (*plain)(double)) {
  return Case(
      std::move(name), {Full()}, [=](In in) { return op(in[0]); },
      [=](In in, int64_t i, int64_t j) { return plain(in.At(0, i, j)); });
}

double PlainSigmoid(double x) { return 1 / (1 + std::exp(-x)); }

std::vector<OpCase> UnaryCases() {
  return {
      Unary("Relu", Relu, [](double x) { return std::max(x, 0.0); }),
      Unary("Sigmoid", Sigmoid, PlainSigmoid),
      Unary("Tanh", Tanh, [](double x) { return std::tanh(x); }),
      Unary("Gelu", Gelu, [](double x) { return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2; }),
      Unary("Softplus", Softplus, [](double x) { return std::log(1 + std::exp(x)); }),
      Unary("Abs", Abs, [](double x) { return std::abs(x); }),
      Unary("Sin", Sin, [](double x) { return std::sin(x); }),
      Unary("Cos", Cos, [](double x) { return std::cos(x); }),
      Unary(
          "Where", [](const Tensor& x) { return Where(x > 0.25, x * x, Where(x <= -1, 3, -x)); },
          [](double x) { return x > 0.25 ? x * x : -x + (x <= -1 ? 3 + x : 0); }),
      Unary("Exp", Exp, [](double x) { return std::exp(x); }),
      Unary(
          "Ln", [](const Tensor& x) { return Ln(1 + Abs(x)); },
          [](double x) { return std::log(1 + std::abs(x)); }),
      Unary(
          "Sqrt", [](const Tensor& x) { return Sqrt(x * x + 1); },
          [](double x) { return std::hypot(x, 1); }),
      Unary(
          "Numbers", [](const Tensor& x) { return (3 - x) / 4 - 2 / (9 + -x) - 1; },
          [](double x) { return (3 - x) / 4 - 2 / (9 - x) - 1; })};
}

// Of (a - b) / (8 + b) + b * a, where b has a `row` and a `col` for each of a's, or one for all.
OpCase Arithmetic(std::string name, OpInput b, int64_t row, int64_t col) {
  return Case(
      std::move(name), {Full(), std::move(b)},
      [](In in) {
        return ((in.Sequences(0) - in[1]) / (8 + in[1]) + in[1] * in.Sequences(0)).values();
      },
      [=](In in, int64_t i, int64_t j) {
        const double x = in.At(0, i, j);
        const double y = in.At(1, i * row, j * col);
        return (x - y) / (8 + y) + y * x;
      });
}

std::vector<OpCase> BinaryCases() {
  return {
      Arithmetic("SameShape", Full(), 1, 1),
      Arithmetic("Vector", OpInput::Weight({kFewCols}), 0, 1),
      Arithmetic("Row", OpInput::Weight({1, kFewCols}), 0, 1),
      Arithmetic("Column", OpInput::Rows({1}), 1, 0),
      Arithmetic("Scalar", OpInput::Weight({}), 0, 0),
      Case(
          "SquaredError", {Full(), Full()},
          [](In in) { return SquaredError(in[0], in[1], Reduction::kNone); },
          [](In in, int64_t i, int64_t j) { return std::pow(in.At(0, i, j) - in.At(1, i, j), 2); }),
      Case(
          "BinaryCrossEntropy", {Full(), Full()},
          [](In in) { return BinaryCrossEntropy(in[0], in[1], Reduction::kNone); },
          [](In in, int64_t i, int64_t j) {
            const double p = PlainSigmoid(in.At(0, i, j));
            return -in.At(1, i, j) * std::log(p) - (1 - in.At(1, i, j)) * std::log(1 - p);
          }),
      Case(
          "MatMul", {Full(), OpInput::Weight({kFewCols, 7})},
          [](In in) { return MatMul(in[0], in[1]); },
          [](In in, int64_t i, int64_t j) {
            return SumOver(kFewCols, [&](int64_t k) { return in.At(0, i, k) * in.At(1, k, j); });
          },
          {kFewRows, 7}),
      Case(
          "BatchedMatMul", {OpInput::Rows({3, 9}), OpInput::Weight({kFewRows, 4, 9})},
          [](In in) { return MatMul(in[0], Transpose(in[1])).Reshape({kFewRows, 12}); },
          [](In in, int64_t i, int64_t j) {
            return SumOver(9, [&](int64_t k) {
              return in.At(0, i, j / 4 * 9 + k) * in.At(1, i, j % 4 * 9 + k);
            });
          },
          {kFewRows, 12}),
      Case(
          "ColumnTimesRow", {OpInput::Rows({1}), OpInput::Weight({1, kFewCols})},
          [](In in) { return in[0] * in[1]; },
          [](In in, int64_t i, int64_t j) { return in.At(0, i) * in.At(1, 0, j); }),
      Case(
          "WhereByColumn", {Full(), OpInput::Weight({kFewCols})},
          [](In in) { return Where(in[0].Columns(0, 1) < in[0].Columns(1, 2), in[1], in[0]); },
          [](In in, int64_t i, int64_t j) {
            return in.At(0, i, 0) < in.At(0, i, 1) ? in.At(1, 0, j) : in.At(0, i, j);
          })};
}

// Of input 0 along `axis`, or of all of it where that is -1.
OpCase Reduced(const std::string& name, int axis, Tensor (*whole)(const Tensor&),
               Tensor (*along)(const Tensor&, int), double (*plain)(const std::vector<double>&)) {
  // Among many columns one would have a tie for its maximum, and so no slope.
  const int64_t cols = axis == 0 ? 19 : kFewCols;
  return Case(
      name + (axis < 0 ? "" : "Along" + std::to_string(axis)), {OpInput::Rows({cols})},
      [=](In in) { return axis < 0 ? whole(in[0]).Reshape({1, 1}) : along(in[0], axis); },
      [=](In in, int64_t i, int64_t j) {
        std::vector<double> values;
        for (int64_t at = 0; at < kFewRows * cols; ++at) {
          if (axis < 0 || (axis == 0 ? at % cols == j : at / cols == i))
            values.push_back(in.At(0, at / cols, at % cols));
        }
        return plain(values);
      },
      {axis == 1 ? kFewRows : 1, axis == 0 ? cols : 1});
}

double PlainSoftmax(In in, int64_t i, int64_t j) {
  return std::exp(in.At(0, i, j)) /
         SumOver(kFewCols, [&](int64_t k) { return std::exp(in.At(0, i, k)); });
}

std::vector<OpCase> ReductionCases() {
  std::vector<OpCase> cases = {
      Case(
          "Softmax", {Full()}, [](In in) { return Softmax(in[0]); }, PlainSoftmax),
      Case(
          "LogSoftmax", {Full()}, [](In in) { return LogSoftmax(in[0]); },
          [](In in, int64_t i, int64_t j) { return std::log(PlainSoftmax(in, i, j)); })};
  cases.push_back(Case(
      "TopK", {OpInput::Rows({19})}, [](In in) { return TopK(in[0], 3).values; },
      [](In in, int64_t i, int64_t j) {
        std::vector<double> row = in[0].Rows(i, i + 1).ToVector<double>();
        std::ranges::sort(row, std::greater());
        return row[j];
      },
      {kFewRows, 3}));
  using Values = const std::vector<double>&;
  for (const int axis : {-1, 0, 1}) {
    cases.push_back(
        Reduced("Sum", axis, Sum, Sum, [](Values v) { return std::reduce(v.begin(), v.end()); }));
    cases.push_back(Reduced("Mean", axis, Mean, Mean, [](Values v) {
      return std::reduce(v.begin(), v.end()) / static_cast<double>(v.size());
    }));
    cases.push_back(Reduced("Max", axis, Max, Max, [](Values v) { return std::ranges::max(v); }));
  }
  return cases;
}

std::vector<OpCase> LayoutCases() {
  static const std::vector<int32_t> picks = {3, -1, 266, 0, 3};
  static const std::vector<int64_t> pairs = {266, 0, 5, 5, -1, 7, 9, 8, -5000000000, 1};
  return {
      Case(
          "Transpose", {Full()}, [](In in) { return Transpose(in[0]); },
          [](In in, int64_t i, int64_t j) { return in.At(0, j, i); }, {kFewCols, kFewRows}),
      Case(
          "ConcatColumns", {Full(), OpInput::Rows({3})},
          [](In in) { return Concat({in[1], in[0].Columns(5, 9), in[1]}, 1); },
          [](In in, int64_t i, int64_t j) {
            return j >= 3 && j < 7 ? in.At(0, i, j + 2) : in.At(1, i, j % 7);
          },
          {kFewRows, 10}),
      Case(
          "ConcatRows", {Full(), OpInput::Weight({2, kFewCols})},
          [](In in) { return Concat({in[1], in[0].Rows(0, 0), in[0].Rows(1, 5)}, 0); },
          [](In in, int64_t i, int64_t j) { return i < 2 ? in.At(1, i, j) : in.At(0, i - 1, j); },
          {6, kFewCols}),
      Case(
          "GatherColumns", {Full()}, [](In in) { return GatherColumns(in[0], Tensor::Of(picks)); },
          [](In in, int64_t i, int64_t) { return picks[i] < 0 ? 0 : in.At(0, i, picks[i]); },
          {kFewRows, 1}),
      Case(
          "GatherSeveralColumns", {Full()},
          [](In in) { return GatherColumns(in[0], Tensor::Of(pairs).Reshape({kFewRows, 2})); },
          [](In in, int64_t i, int64_t j) {
            return pairs[2 * i + j] < 0 ? 0 : in.At(0, i, pairs[2 * i + j]);
          },
          {kFewRows, 2}),
      Case(
          "ScatterColumns", {OpInput::Rows({2})},
          [](In in) {
            return ScatterColumns(in[0], Tensor::Of(pairs).Reshape({kFewRows, 2}), kFewCols);
          },
          [](In in, int64_t i, int64_t j) {
            return SumOver(2,
                           [&](int64_t k) { return pairs[2 * i + k] == j ? in.At(0, i, k) : 0; });
          }),
      Case(
          "ScatterAdd", {Full()},
          [](In in) { return ScatterAdd(in[0], Tensor::Of(pairs).Rows(1, 6), 8); },
          [](In in, int64_t i, int64_t j) {
            return SumOver(kFewRows,
                           [&](int64_t k) { return pairs[1 + k] == i ? in.At(0, k, j) : 0; });
          },
          {8, kFewCols}),
      Case(
          "Broadcast", {OpInput::Rows({1})},
          [](In in) { return Broadcast(in[0], {kFewRows, kFewCols}); },
          [](In in, int64_t i, int64_t) { return in.At(0, i); }),
      Case(
          "ScoreSeveral", {Full(), OpInput::Weight({kFewCols, kFewCols})},
          [](In in) { return ScoreEach(in[0], in[1], Tensor::Of(pairs).Reshape({kFewRows, 2})); },
          [](In in, int64_t i, int64_t j) {
            const int64_t id = pairs[2 * i + j];
            return SumOver(id < 0 ? 0 : kFewCols,
                           [&](int64_t k) { return in.At(0, i, k) * in.At(1, id, k); });
          },
          {kFewRows, 2})};
}

REEL_TEST_OP(Unary, UnaryCases());
REEL_TEST_OP(Binary, BinaryCases());
REEL_TEST_OP(Reduction, ReductionCases());
REEL_TEST_OP(Layout, LayoutCases());

REEL_TEST_ON_EACH_DEVICE(GeneralOpsTest);

Tensor MatrixOf(const std::vector<float>& values, int64_t rows) {
  return Tensor::Of(values).Reshape({rows, std::ssize(values) / rows});
}

TEST_P(GeneralOpsTest, ExtremeValuesStayFinite) {
  const float infinity = std::numeric_limits<float>::infinity();
  const Tensor logits = Tensor::Of<float>({1000, -1000, 1000});
  EXPECT_THAT(
      BinaryCrossEntropy(logits, Tensor::Of<float>({1, 0, 0}), Reduction::kNone).ToVector<float>(),
      ElementsAre(0, 0, 1000));
  EXPECT_THAT(Softplus(logits).ToVector<float>(), ElementsAre(1000, 0, 1000));
  EXPECT_THAT(Softmax(Tensor::Of<float>({1000, -infinity, 1000})).ToVector<float>(),
              ElementsAre(0.5, 0, 0.5));
  EXPECT_THAT(LogSoftmax(Tensor::Of<float>({1000, -1000})).ToVector<float>(),
              ElementsAre(0, -2000));
}

TEST_P(GeneralOpsTest, LossesReduce) {
  const Tensor a = Tensor::Of<float>({1, 2, 3, 4});
  EXPECT_EQ(SquaredError(a, a * 2, Reduction::kSum).Item(), 30);
  EXPECT_EQ(SquaredError(a, a * 2).Item(), 7.5);
  EXPECT_NEAR(BinaryCrossEntropy(a * 0, a / 4).Item(), std::numbers::ln2, 1e-6);
}

TEST_P(GeneralOpsTest, ArgMaxTakesTheFirstAndANan) {
  const float infinity = std::numeric_limits<float>::infinity();
  const Tensor x = MatrixOf({1, 7, 7, -infinity, -infinity, -infinity, 9, std::nanf(""), 0}, 3);
  EXPECT_THAT(ArgMax(x).ToVector<int32_t>(), ElementsAre(1, 0, 1));
}

TEST_P(GeneralOpsTest, TopKTakesEachOfATieOnce) {
  std::vector<float> row(600, -std::numeric_limits<float>::infinity());
  row[599] = row[7] = 2;
  row[300] = std::nanf("");
  EXPECT_THAT(TopK(MatrixOf(row, 1), 5).ids.ToVector<int32_t>(), ElementsAre(300, 7, 599, 0, 1));
  EXPECT_THAT([&] { TopK(MatrixOf(row, 1), 601); }, Fails("TopK: cannot take 601"));
}

TEST_P(GeneralOpsTest, WhereKeepsWhatIsNotChosenOutOfBothPasses) {
  const Tensor x = Tensor::Of<float>({0, 4});
  Tape tape;
  tape.Watch(x);
  const Tensor y = Where(x > 0, 1 / x, 7);
  tape.Backward(Sum(y));
  EXPECT_THAT(y.ToVector<float>(), ElementsAre(7, 0.25));
  EXPECT_THAT(tape.GradientOf(x).ToVector<float>(), ElementsAre(0, -0.0625));
}

TEST_P(GeneralOpsTest, IdsMayBeWideButNeverWrapAround) {
  EXPECT_THAT(GatherRows(RowNumbers(3), Tensor::Of<int64_t>({2, -1, 1})).ToVector<float>(),
              ElementsAre(2, 0, 1));
  const auto beyond = [] {
    return GatherRows(RowNumbers(3), Tensor::Of<int64_t>({(int64_t{1} << 32) + 1}));
  };
  if (GetParam().is_cuda()) {
    EXPECT_EQ(beyond().Item(), 0);
  } else {
    EXPECT_THAT(beyond, Fails("id 4294967297 is too large"));
  }
}

TEST_P(GeneralOpsTest, DrawnIdsAreUniformAmongThoseThatARowMayHave) {
  EXPECT_THAT([] { DrawIds({1}, 4); }, Fails("needs a NoiseScope"));
  const NoiseScope noise(5);
  const Tensor ids = DrawIds({2, 12'000}, 4, Tensor::Of<int32_t>({1, -1}));
  for (int64_t row = 0; row < 2; ++row) {
    const std::vector<int32_t> drawn = ids.Rows(row, row + 1).ToVector<int32_t>();
    for (int32_t id = 0; id < 4; ++id) {
      const double among_three = id == 1 ? 0 : 4000;
      EXPECT_NEAR(std::ranges::count(drawn, id), row == 0 ? among_three : 3000, 200);
    }
  }
  EXPECT_NE(DrawIds({99}, 4).ToVector<int32_t>(), DrawIds({99}, 4).ToVector<int32_t>());
}

TEST_P(GeneralOpsTest, TakeTensorsWithoutRows) {
  const Tensor none = Tensor::Zeros({0, 3}, DType::kF32);
  const Tensor row = RandomNormal({3});
  Tape tape;
  tape.Watch(row);
  const Tensor y = Softmax(Concat({none * row, none}, 1));
  EXPECT_THAT(Sum(y, 0).ToVector<float>(), AllOf(::testing::SizeIs(6), Each(0)));
  const Tensor loss = Mean(MatMul(Transpose(y), y)) + Mean(y);
  EXPECT_EQ(loss.Item(), 0);
  tape.Backward(loss);
  EXPECT_THAT(tape.GradientOf(row).ToVector<float>(), ElementsAre(0, 0, 0));
}

TEST_P(GeneralOpsTest, SetRowsWritesInPlace) {
  const Tensor table = RowNumbers(3);
  SetRows(table, Tensor::Of<int32_t>({2, -1, 0}), MatrixOf({7, 8, 9}, 3));
  EXPECT_THAT(table.ToVector<float>(), ElementsAre(9, 1, 7));
}

TEST_P(GeneralOpsTest, MisuseNamesTheOpAndTheShapes) {
  const Tensor x = RandomNormal({2, 3});
  EXPECT_THAT([&] { return x - RandomNormal({2}); }, Fails("Subtract: cannot combine f32[2, 3]"));
  EXPECT_THAT([&] { return x.Columns(0, 1) * RandomNormal({2}); },
              Fails("Multiply: cannot combine"));
  EXPECT_THAT([&] { return MatMul(x, x); }, Fails("MatMul: cannot multiply f32[2, 3]"));
  EXPECT_THAT([&] { return Sum(x, 2); }, Fails("Sum: needs axis 0 or 1 of a matrix, got axis 2"));
  EXPECT_THAT([&] { return Max(x.Rows(0, 0), 0); }, Fails("Max: f32[0, 3]"));
  EXPECT_THAT([&] { return Concat({x, Transpose(x)}, 1); },
              Fails("Concat: each part must be [2, 2]"));
  EXPECT_THAT([&] { return Concat({}, 0); }, Fails("Concat: there are no parts"));
  EXPECT_THAT([&] { return Broadcast(x, {4, 3}); }, Fails("no scalar, row or column of [4, 3]"));
  EXPECT_THAT([&] { return SquaredError(x, x.Rows(0, 1)); },
              Fails("SquaredError: targets must be [2, 3]"));
  EXPECT_THAT([&] { return GatherColumns(x, Tensor::Of<int32_t>({0})); },
              Fails("GatherColumns: ids must be"));
}

}  // namespace
}  // namespace reel
