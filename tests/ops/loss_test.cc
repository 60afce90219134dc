#include "reel/ops/loss/loss.h"

#include <numeric>
#include <set>

#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The integer side of a loss, on the host.
struct Problem {
  Problem(const TestShape& shape, int64_t item_count, int64_t entry_count, int64_t distinct = 12)
      : rows(shape.rows()), items(item_count), entries(entry_count) {
    Random random(5);
    // By default few distinct ids, so that targets repeat and meet excluded ones. The last item is
    // among them.
    const auto id = [&] {
      return static_cast<int32_t>(items - 1 - random.Below(std::min(items, distinct)));
    };
    for (int64_t row = 0; row < rows; ++row) {
      const bool live = row < shape.live_rows();
      inputs.push_back(live ? id() : -1);
      row_weights.push_back(live ? static_cast<float>(1 + random.Below(4)) / 4 : 0);
      for (int64_t entry = 0; entry < entries; ++entry) {
        ids.push_back(live && row % 5 != 4 && entry != 1 ? id() : -1);
        weights.push_back(static_cast<float>(1 + random.Below(8)) / 8);
      }
    }
  }

  SparseTargets Targets() const {
    return {Tensor::Of(ids).Reshape({rows, entries}), Tensor::Of(weights).Reshape({rows, entries})};
  }

  // Half of them among the ids that rows use, so that there are hits, repeats and unused ones.
  void DrawCandidates(int64_t count) {
    Random random(6);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t id =
          items - 1 - random.Below(i % 2 == 0 ? items : std::min<int64_t>(items, 16));
      candidates.push_back(i % 7 == 3 ? -1 : static_cast<int32_t>(id));
      log_q.push_back(static_cast<float>(-3 * random.Uniform()));
    }
  }

  Candidates Sample() const {
    return candidates.empty() ? Candidates()
                              : Candidates{Tensor::Of(candidates), Tensor::Of(log_q)};
  }

  // How often each item counts in a row's normaliser, before any is excluded.
  double Multiplicity(int64_t row, int64_t item) const {
    const std::span targets = std::span(ids).subspan(row * entries, entries);
    if (candidates.empty() || std::ranges::count(targets, item) > 0) return 1;
    const auto first = std::ranges::find(candidates, item);
    return first == candidates.end() ? 0 : std::exp(-double{log_q[first - candidates.begin()]});
  }

  double PlainLossOfRow(const OpArguments& in, int64_t row, double scale, bool exclude) const {
    std::set<int32_t> left_out;
    if (exclude) left_out.insert(inputs.begin() + row - in.Position(row), inputs.begin() + row + 1);
    for (int64_t entry = 0; entry < entries; ++entry) left_out.erase(ids[row * entries + entry]);
    const auto logit = [&](int64_t item) {
      return scale *
             SumOver(in[0].cols(), [&](int64_t d) { return in.At(0, row, d) * in.At(1, item, d); });
    };
    const double log_sum = std::log(SumOver(items, [&](int64_t item) {
      return left_out.contains(static_cast<int32_t>(item))
                 ? 0
                 : Multiplicity(row, item) * std::exp(logit(item));
    }));
    return row_weights[row] * SumOver(entries, [&](int64_t entry) {
             const int32_t id = ids[row * entries + entry];
             return id < 0 ? 0 : weights[row * entries + entry] * (log_sum - logit(id));
           });
  }

  int64_t rows;
  int64_t items;
  int64_t entries;
  std::vector<int32_t> inputs;
  std::vector<int32_t> ids;
  std::vector<float> weights;
  std::vector<float> row_weights;
  std::vector<int32_t> candidates;
  std::vector<float> log_q;
};

OpCase LossCase(const TestShape& shape, int64_t items, int64_t entries, bool exclude,
                int64_t candidates = 0) {
  const double scale = 2 / std::sqrt(shape.dim);
  const auto pose = [=] {
    Problem problem(shape, items, entries);
    problem.DrawCandidates(candidates);
    return problem;
  };
  const auto op = [=](const OpArguments& in) {
    const Problem problem = pose();
    return LinearSoftmaxLoss(
        in[0], in[1], problem.Targets(), Tensor::Of(problem.row_weights),
        {scale, exclude ? Jagged(Tensor::Of(problem.inputs), in.segments) : Jagged(),
         problem.Sample()});
  };
  const auto plain = [=](const OpArguments& in) {
    const Problem problem = pose();
    const double loss = SumOver(
        shape.rows(), [&](int64_t row) { return problem.PlainLossOfRow(in, row, scale, exclude); });
    return Tensor::Full({}, loss, DType::kF64);
  };
  OpCase op_case = {
      shape.name, shape.batch, {OpInput::Rows({shape.dim}), OpInput::Weight({items, shape.dim})},
      op,         plain,       shape.IfEmpty({1})};
  op_case.step = 1e-4;
  return op_case;
}

REEL_TEST_CASES(CrossEntropy, OpTest,
                OnEachShape([](const TestShape& shape) { return LossCase(shape, 24, 1, false); }));
REEL_TEST_CASES(ListNetWithoutSeen, OpTest,
                OnEachShape([](const TestShape& shape) { return LossCase(shape, 13, 6, true); }));
REEL_TEST_CASES(LargeLoss, OpTest,
                (std::vector{LossCase({"Catalogue", {{100, 30}, 3}, 2}, 9001, 3, true),
                             LossCase({"BeyondTheCpuCache", {{6, 3}, 1}, 2}, 33001, 3, true),
                             LossCase({"TargetList", {{3, 4}, 1}, 4}, 50,
                                      SparseTargets::kMaxEntries, true)}));

// Widths that a GPU sweeps in bf16, with more than one tile and group of both rows and items.
REEL_TEST_CASES(SweptLoss, OpTest,
                (std::vector{LossCase({"OneTileWide", {{100, 30, 7}, 3}, 64}, 200, 3, false),
                             LossCase({"TwoTilesWide", {{5, 130}, 70}, 104}, 129, 17, true),
                             LossCase({"FourTilesWide", {{70}, 0}, 256}, 70, 2, true),
                             LossCase({"ThreeTilesWide", {{3, 4}, 1}, 136}, 64, 1, true),
                             LossCase({"Stored", {{30, 7}, 2}, 264}, 301, 40, true),
                             LossCase({"LongTargetList", {{30, 40}, 1}, 8}, 50,
                                      SparseTargets::kMaxEntries, true)}));

REEL_TEST_CASES(SampledCrossEntropy, OpTest, OnEachShape([](const TestShape& shape) {
                  return LossCase(shape, 40, 1, false, 12);
                }));
REEL_TEST_CASES(SampledListNetWithoutSeen, OpTest, OnEachShape([](const TestShape& shape) {
                  return LossCase(shape, 30, 6, true, 20);
                }));
REEL_TEST_CASES(SweptSample, OpTest,
                (std::vector{LossCase({"OneTileWide", {{100, 30, 7}, 3}, 64}, 200, 3, false, 150),
                             LossCase({"TwoTilesWide", {{5, 130}, 70}, 104}, 129, 17, true, 70),
                             LossCase({"FourTilesWide", {{70}, 0}, 256}, 70, 2, true, 64),
                             LossCase({"Stored", {{9}, 1}, 264}, 20, 3, true, 9),
                             LossCase({"OneCandidate", {{30, 40}, 1}, 8}, 3, 5, true, 1)}));

// A problem whose rows are visits, each of its input and the item before that, and whose targets
// are lists with logits of their own.
struct ListedProblem : Problem {
  ListedProblem(const TestShape& shape, int64_t item_count, int64_t most, int64_t sample)
      : Problem(shape, item_count, most, item_count) {
    DrawCandidates(sample);
    for (int64_t row = 0; row < rows; ++row) {
      const std::span own = std::span(ids).subspan(row * entries, entries);
      std::set<int32_t> distinct(own.begin(), own.end());
      distinct.erase(-1);
      lists.emplace_back(distinct.begin(), distinct.end());
      visits.emplace_back();
      if (inputs[row] > 0) visits.back().push_back(inputs[row] - 1);
      if (inputs[row] >= 0) visits.back().push_back(inputs[row]);
    }
  }

  // With two spare entries.
  static Jagged Packed(const std::vector<std::vector<int32_t>>& each) {
    std::vector<int32_t> all;
    std::vector<int64_t> lengths;
    for (const std::vector<int32_t>& one : each) {
      all.insert(all.end(), one.begin(), one.end());
      lengths.push_back(std::ssize(one));
    }
    all.insert(all.end(), 2, -1);
    return {Tensor::Of(all), SegmentsOf(lengths, 2)};
  }

  // A third of the listed items are no targets.
  static double WeightOf(int32_t item) { return item < 0 ? 0 : item % 3 / 64.0; }

  double PlainLoss(const OpArguments& in, double scale, bool exclude) const {
    int64_t entry = 0;
    return SumOver(rows, [&](int64_t row) {
      std::set<int32_t> left_out(lists[row].begin(), lists[row].end());
      for (int64_t seen = row - in.Position(row); exclude && seen <= row; ++seen)
        left_out.insert(visits[seen].begin(), visits[seen].end());
      const int64_t first = std::exchange(entry, entry + std::ssize(lists[row]));
      const double others = SumOver(items, [&](int64_t item) {
        const double score =
            SumOver(in[0].cols(), [&](int64_t d) { return in.At(0, row, d) * in.At(1, item, d); });
        return left_out.contains(static_cast<int32_t>(item))
                   ? 0
                   : Multiplicity(row, item) * std::exp(scale * score);
      });
      const auto logit = [&](int64_t i) { return in.At(2, first + i); };
      const double log_sum =
          std::log(others + SumOver(entry - first, [&](int64_t i) { return std::exp(logit(i)); }));
      return SumOver(entry - first,
                     [&](int64_t i) { return WeightOf(lists[row][i]) * (log_sum - logit(i)); });
    });
  }

  std::vector<std::vector<int32_t>> lists;
  std::vector<std::vector<int32_t>> visits;
};

OpCase ListedCase(const TestShape& shape, int64_t items, int64_t most, bool exclude,
                  int64_t candidates = 0) {
  const double scale = 2 / std::sqrt(shape.dim);
  const auto problem = std::make_shared<const ListedProblem>(shape, items, most, candidates);
  int64_t entries = 2;
  for (const std::vector<int32_t>& list : problem->lists) entries += std::ssize(list);
  const auto op = [=](const OpArguments& in) {
    const Jagged ids = ListedProblem::Packed(problem->lists);
    std::vector<double> weights;
    for (const int32_t id : ids.values().ToVector<int32_t>())
      weights.push_back(ListedProblem::WeightOf(id));
    LinearSoftmaxLossOptions options = {.scale = scale, .candidates = problem->Sample()};
    if (exclude) {
      options.excluded = {Tensor::Of(problem->inputs), in.segments};
      options.visits = ListedProblem::Packed(problem->visits);
    }
    const Tensor shares = Tensor::Of(weights, Device::Cpu()).To(in[2].dtype()).To(in[2].device());
    return ListedSoftmaxLoss(in[0], in[1], {ids, in[2], shares.Reshape({entries, 1})}, options);
  };
  const auto plain = [=](const OpArguments& in) {
    return Tensor::Full({}, problem->PlainLoss(in, scale, exclude), DType::kF64);
  };
  const bool lists_all = std::ssize(problem->lists) > 0 && std::ssize(problem->lists[0]) == items;
  return {shape.name,
          shape.batch,
          {OpInput::Rows({shape.dim}), OpInput::Weight({items, shape.dim}),
           OpInput::Weight({entries, 1})},
          op,
          plain,
          lists_all ? std::vector{0, 1} : shape.IfEmpty({1, 2}),
          /*step=*/2e-4};
}

REEL_TEST_CASES(ListedLoss, OpTest, OnEachShape([](const TestShape& shape) {
                  return ListedCase(shape, 24, 6, false);
                }));
REEL_TEST_CASES(ListedLossOfAnyKind, OpTest,
                (std::vector{ListedCase({"WithoutSeen", {{3, 0, 7, 1}, 2}, 5}, 30, 4, true),
                             ListedCase({"Sampled", {{3, 0, 7, 1}, 2}, 5}, 30, 4, false, 20),
                             ListedCase({"AllListed", {{3}, 1}, 8}, 3, 40, false),
                             ListedCase({"LongLists", {{3, 4}, 1}, 64}, 900, 600, false),
                             ListedCase({"SweptWithoutSeen", {{5, 70}, 9}, 104}, 200, 17, true),
                             ListedCase({"Stored", {{5, 20}, 9}, 264}, 70, 17, true),
                             ListedCase({"SweptSample", {{5, 70}, 9}, 64}, 200, 17, true, 70)}));

REEL_TEST_ON_EACH_DEVICE(LossTest);

// The loss, and its gradients by the states and by the table.
std::vector<Tensor> Differentiate(const Tensor& states, const Tensor& table,
                                  const std::function<Tensor()>& loss) {
  Tape tape;
  tape.Watch(states);
  tape.Watch(table);
  const Tensor value = loss();
  tape.Backward(value);
  return {value, tape.GradientOf(states), tape.GradientOf(table)};
}

void ExpectAllNear(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t i = 0; i < expected.size(); ++i)
    EXPECT_THAT(actual[i], IsNear(expected[i], 2e-5)) << i;
}

TEST_P(LossTest, MixedTargetsGiveTheSumOfTheirLosses) {
  const TestShape shape = {.batch = {{9, 4}, 2}};
  const Problem first(shape, 20, 1);
  const Problem second(shape, 20, 5);
  const Tensor states = RandomNormal({shape.rows(), 6});
  const Tensor table = RandomNormal({20, 6});
  const auto loss = [&](const SparseTargets& targets) {
    return LinearSoftmaxLoss(states, table, targets, Tensor::Of(first.row_weights));
  };
  ExpectAllNear(
      Differentiate(states, table,
                    [&] { return loss(MixTargets(first.Targets(), second.Targets(), 0.7)); }),
      Differentiate(states, table,
                    [&] { return loss(first.Targets()) + Scale(loss(second.Targets()), 0.7); }));
}

TEST_P(LossTest, AlternatingHeadsGiveTheSumOfTheirLosses) {
  const TestShape shape = {.batch = {{90, 0, 41}, 2}};
  const int64_t rows = shape.rows();
  const Problem first(shape, 70, 1, 70);
  const Problem second(shape, 70, 5, 70);
  const Tensor weights = Tensor::Of(first.row_weights);
  const Tensor twice = Broadcast(weights.Reshape({rows, 1}), {rows, 2}).Reshape({2 * rows});
  const DType narrow = GetParam().is_cuda() ? DType::kBF16 : DType::kF32;
  for (const auto& [dim, dtype] : {std::pair(6, DType::kF32), {64, narrow}, {264, narrow}}) {
    const Tensor states = RandomNormal({rows, int64_t{2} * dim}).To(dtype);
    const Tensor table = RandomNormal({70, dim}, 0.1);
    LinearSoftmaxLossOptions options = {
        .excluded = {Tensor::Of(first.inputs), SegmentsOf({90, 0, 41}, 2)}};
    const std::vector<Tensor> apart = Differentiate(states, table, [&] {
      const auto loss = [&](int64_t head, const Problem& problem) {
        return LinearSoftmaxLoss(states.Columns(head * table.cols(), (head + 1) * table.cols()),
                                 table, problem.Targets(), weights, options);
      };
      return loss(0, first) + Scale(loss(1, second), 0.5);
    });
    options.heads = 2;
    const std::vector<Tensor> together = Differentiate(states, table, [&] {
      const FullSoftmaxLoss loss(
          narrow, table, AlternateTargets(first.Targets(), second.Targets(), 0.5), twice, options);
      return loss(states.Reshape({2 * rows, table.cols()}));
    });
    for (size_t i = 0; i < apart.size(); ++i)
      EXPECT_THAT(together[i], IsNear(apart[i], dtype == DType::kF32 ? 2e-5 : 1e-2))
          << dim << " " << i;
  }
}

TEST_P(LossTest, ASampleOfEveryItemIsTheFullSoftmax) {
  constexpr int64_t kItems = 4000;  // for several tiles on the CPU
  const TestShape shape = {.batch = {{300, 140}, 2}};
  const Problem problem(shape, kItems, 4);
  const Tensor states = RandomNormal({shape.rows(), 6});
  const Tensor table = RandomNormal({kItems, 6});
  std::vector<int32_t> all(kItems);
  std::iota(all.rbegin(), all.rend(), 0);
  const auto results = [&](const Candidates& candidates) {
    return Differentiate(states, table, [&] {
      return LinearSoftmaxLoss(
          states, table, problem.Targets(), Tensor::Of(problem.row_weights),
          {0.5, {Tensor::Of(problem.inputs), SegmentsOf({300, 140}, 2)}, candidates});
    });
  };
  ExpectAllNear(results({Tensor::Of(all), Tensor::Zeros({kItems}, DType::kF32)}), results({}));
}

TEST_P(LossTest, SeveralTilesGiveTheSumOfSingleOnes) {
  constexpr int64_t kItems = 33001;
  constexpr int64_t kRows = 1100;
  constexpr int64_t kRowsInOneTile = 110;
  const Problem problem({.batch = {{kRows}}}, kItems, 3);
  const Tensor states = RandomNormal({kRows, 8});
  const Tensor table = RandomNormal({kItems, 8}, 0.3);
  const auto loss_in_parts_of = [&](int64_t count) {
    const SparseTargets all = problem.Targets();
    Tensor sum = Tensor::Zeros({}, DType::kF32);
    for (int64_t begin = 0; begin < kRows; begin += count) {
      const auto part = [&](const Tensor& whole) { return whole.Rows(begin, begin + count); };
      sum = sum + LinearSoftmaxLoss(part(states), table, {part(all.ids), part(all.weights)},
                                    part(Tensor::Of(problem.row_weights)));
    }
    return sum;
  };
  ExpectAllNear(Differentiate(states, table, [&] { return loss_in_parts_of(kRows); }),
                Differentiate(states, table, [&] { return loss_in_parts_of(kRowsInOneTile); }));
}

TEST_P(LossTest, AnExcludedItemWithAHugeScoreCostsNoPrecision) {
  const Tensor table = Tensor::Of<float>({1e4F, 0, 0}).Reshape({3, 1});
  const Tensor one = Tensor::Of<float>({1});
  const Tensor loss = LinearSoftmaxLoss(
      one.Reshape({1, 1}), table, {Tensor::Of<int32_t>({2}).Reshape({1, 1}), one.Reshape({1, 1})},
      one, {.excluded = {Tensor::Of<int32_t>({0}), SegmentsOf({1})}});
  EXPECT_NEAR(loss.Item(), std::log(2), 1e-6);
}

TEST_P(LossTest, ANanScoreGivesANanLoss) {
  const Problem problem({.batch = {{1}}}, 40, 1);
  const Tensor table = RandomNormal({40, 1});
  table.Rows(3, 4).CopyFrom(Tensor::Full({1, 1}, std::nan(""), DType::kF32));
  EXPECT_TRUE(std::isnan(LinearSoftmaxLoss(RandomNormal({1, 1}), table, problem.Targets(),
                                           Tensor::Of(problem.row_weights))
                             .Item()));
}

TEST(LinearSoftmaxLossTest, NamesATargetPastTheTable) {
  const Problem problem({.batch = {{1}}}, 40, 1);
  EXPECT_THAT(
      [&] {
        return LinearSoftmaxLoss(RandomNormal({1, 2}), RandomNormal({5, 2}), problem.Targets(),
                                 Tensor::Of(problem.row_weights));
      },
      Fails("but the table has 5 rows"));
}

TEST(LinearSoftmaxLossTest, NamesCandidatesThatDoNotFit) {
  const Problem problem({.batch = {{1}}}, 5, 1);
  const auto loss = [&](const std::vector<int32_t>& ids) {
    return LinearSoftmaxLoss(RandomNormal({1, 2}), RandomNormal({5, 2}), problem.Targets(),
                             Tensor::Of(problem.row_weights),
                             {.candidates = {Tensor::Of(ids), Tensor::Of<float>({0})}});
  };
  EXPECT_THAT([&] { return loss({5}); }, Fails("candidates.ids"));
  EXPECT_THAT([&] { return loss({1, 2}); }, Fails("candidates.log_q"));
}

// Sizes at which blocks share groups, take several, and span more than one range of items, and
// where a row of a tile outgrows its registers. Scores spread widely, so that the running softmax
// must rescale. Some tiles have a row of negative weight, and some rows several batches of targets.
TEST(LossCudaTest, SweepsInBf16MatchTilesInF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  const std::vector<std::tuple<TestShape, int64_t, int64_t>> sizes = {
      {{"Many items", {{150, 0, 90, 200}, 9}, 128}, 40'001, 0},
      {{"Many rows", {std::vector<int64_t>(110, 171), 40}, 64}, 700, 0},
      {{"Wide", {std::vector<int64_t>(100, 6), 1}, 256}, 4200, 0},
      {{"Many candidates", {{150, 0, 90, 200}, 9}, 128}, 40'001, 9000},
      {{"Many rows of a sample", {std::vector<int64_t>(110, 171), 40}, 64}, 700, 300},
      {{"Stored", {std::vector<int64_t>(60, 150), 7}, 320}, 16'003, 0},
      {{"Stored sample", {std::vector<int64_t>(60, 150), 7}, 320}, 3000, 700}};
  for (const auto& [shape, items, candidates] : sizes) {
    SCOPED_TRACE(shape.name);
    Problem problem(shape, items, items < 5000 ? 18 : 5, items);
    problem.DrawCandidates(candidates);
    for (int64_t row = 0; row < problem.rows; row += 97) problem.row_weights[row] *= -1;
    const Tensor states = RandomNormal({shape.rows(), shape.dim}).To(DType::kBF16);
    const Tensor table = RandomNormal({items, shape.dim}).To(DType::kBF16).To(DType::kF32);
    const LinearSoftmaxLossOptions options = {
        5 / std::sqrt(shape.dim),
        {Tensor::Of(problem.inputs), SegmentsOf(shape.batch.lengths, shape.batch.spare_rows)},
        problem.Sample()};
    const auto results = [&](const Tensor& rows) {
      return Differentiate(rows, table, [&] {
        return Scale(LinearSoftmaxLoss(rows, table, problem.Targets(),
                                       Tensor::Of(problem.row_weights), options),
                     3);
      });
    };
    const std::vector<Tensor> swept = results(states);
    const std::vector<Tensor> tiled = results(states.To(DType::kF32));
    EXPECT_THAT(swept[0], IsNear(tiled[0], 2e-5));
    EXPECT_THAT(swept[1], IsNear(tiled[1], 1e-2));
    EXPECT_THAT(swept[2], IsNear(tiled[2], 4e-3));
    EXPECT_THAT(results(states)[2], IsIdenticalTo(swept[2]));
  }
}

// Logits that lie hundreds apart are beyond the range of stored weights, both above a row's first
// target and below it. The weights of the first row cancel.
TEST(LossCudaTest, ExtremeRowsInBf16MatchF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  const TestShape shape = {.batch = {{40, 30}, 2}, .dim = 264};
  for (const int64_t candidates : {0, 200}) {
    Problem problem(shape, 300, 3, 300);
    problem.DrawCandidates(candidates);
    problem.weights[2] = -problem.weights[0];
    const Tensor states = RandomNormal({shape.rows(), shape.dim}).To(DType::kBF16);
    const Tensor table = RandomNormal({300, shape.dim}).To(DType::kBF16).To(DType::kF32);
    const LinearSoftmaxLossOptions options = {
        3, {Tensor::Of(problem.inputs), SegmentsOf({40, 30}, 2)}, problem.Sample()};
    const auto results = [&](const Tensor& rows) {
      return Differentiate(rows, table, [&] {
        return LinearSoftmaxLoss(rows, table, problem.Targets(), Tensor::Of(problem.row_weights),
                                 options);
      });
    };
    const std::vector<Tensor> narrow = results(states);
    const std::vector<Tensor> wide = results(states.To(DType::kF32));
    EXPECT_THAT(narrow[0], IsNear(wide[0], 2e-5));
    EXPECT_THAT(narrow[1], IsNear(wide[1], 1e-2));
    EXPECT_THAT(narrow[2], IsNear(wide[2], 1e-2));
  }
}

TEST(LossCudaTest, RefusesF16) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda()});
  const ContextScope scope(context);
  const Tensor ones = Tensor::Full({1}, 1, DType::kF32);
  const SparseTargets targets = {Tensor::Of<int32_t>({0}).Reshape({1, 1}), ones.Reshape({1, 1})};
  EXPECT_THAT(
      [&] {
        return LinearSoftmaxLoss(RandomNormal({1, 8}).To(DType::kF16), RandomNormal({3, 8}),
                                 targets, ones);
      },
      Fails("would underflow in the dtype of f16[1, 8]"));
}

}  // namespace
}  // namespace reel
