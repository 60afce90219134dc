// Which kernels attention takes, and each of them on long sequences.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "reel/core/graph.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/attention/path.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/linear/linear.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using internal::AttentionPath;
using internal::AttentionShape;
using internal::GpuAbilities;

constexpr GpuAbilities kH100 = {.runs_sm90a = true, .shared_bytes = 227 << 10};

AttentionShape EvenBatch(int64_t sequences, int64_t length, int64_t head_dim) {
  return {.rows = sequences * length, .sequences = sequences, .heads = 2, .head_dim = head_dim};
}

TEST(AttentionPathTest, HopperTakesTheLongKernelsForLongSequencesAndWideHeads) {
  EXPECT_EQ(ChoosePath(EvenBatch(32, 4096, 256), kH100), AttentionPath::kLong);
  EXPECT_EQ(ChoosePath(EvenBatch(32, 4096, 128), kH100), AttentionPath::kLong);
  EXPECT_EQ(ChoosePath(EvenBatch(32, 2048, 64), kH100), AttentionPath::kLong);
  EXPECT_EQ(ChoosePath(EvenBatch(16, 400, 256), kH100), AttentionPath::kLong);
  EXPECT_EQ(ChoosePath(EvenBatch(16, 400, 128), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(128, 200, 256), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(128, 256, 64), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(1, 2048, 64), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(4096, 6, 256), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(256, 6, 128), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(0, 0, 256), kH100), AttentionPath::kShort);
  EXPECT_EQ(ChoosePath(EvenBatch(3, 0, 256), kH100), AttentionPath::kShort);
}

TEST(AttentionPathTest, ALargeMaxLenCountsOnlyBesideSequencesThatMayReachIt) {
  AttentionShape skewed = EvenBatch(400, 330, 64);
  skewed.max_len = 4096;
  EXPECT_EQ(ChoosePath(skewed, kH100), AttentionPath::kLong);
  skewed.sequences = 16'000;
  EXPECT_EQ(ChoosePath(skewed, kH100), AttentionPath::kShort);
}

TEST(AttentionPathTest, WhatTheLongKernelsCannotDoStaysOnTensorCores) {
  for (int64_t head_dim = 1; head_dim <= kMaxHeadDim; ++head_dim) {
    const AttentionShape shape = EvenBatch(32, 4096, head_dim);
    EXPECT_EQ(ChoosePath(shape, {.shared_bytes = 227 << 10}), AttentionPath::kShort);
    EXPECT_EQ(ChoosePath(shape, {.runs_sm90a = true, .shared_bytes = 99 << 10}),
              AttentionPath::kShort);
    AttentionShape other = shape;
    other.has_extras = true;
    EXPECT_EQ(ChoosePath(other, kH100), AttentionPath::kShort);
    other = shape;
    other.dtype = DType::kF16;
    EXPECT_EQ(ChoosePath(other, kH100), AttentionPath::kShort);
    other.dtype = DType::kF32;
    EXPECT_EQ(ChoosePath(other, kH100), AttentionPath::kScalar);
  }
}

// q, k, v and dout; or out, dq, dk and dv.
using Four = std::array<Tensor, 4>;

Four ForwardAndBack(const Four& inputs, const Segments& segments, const AttentionOptions& options,
                    const Indices& num_targets = {}) {
  const auto& [q, k, v, dout] = inputs;
  Tape tape;
  for (const Tensor& input : {q, k, v}) tape.Watch(input);
  const Tensor out =
      CausalAttention({q, segments}, {k, segments}, {v, segments}, options, {}, num_targets)
          .values();
  tape.Backward(out, dout);
  return {out, tape.GradientOf(q), tape.GradientOf(k), tape.GradientOf(v)};
}

// Values that every dtype holds exactly, in f64 on the CPU. Scores have a deviation of 2, so that a
// few keys outweigh the rest.
Four Draw(int64_t rows, int64_t head_dim, const AttentionOptions& options) {
  Context context({.seed = 3});
  const ContextScope scope(context);
  const double squared = options.kind == AttentionKind::kHstu ? 2 / std::sqrt(head_dim) : 2;
  const auto draw = [&](double deviation) {
    return RandomNormal({rows, options.heads * head_dim}, deviation)
        .To(DType::kBF16)
        .To(DType::kF16)
        .To(DType::kF64);
  };
  return {draw(std::sqrt(squared)), draw(std::sqrt(squared)), draw(1), draw(1)};
}

// One head of one sequence in f64, straight from the formulas. It takes in a few more queries at a
// time, so one pass gives the results for every length.
class GrowingReference {
 public:
  GrowingReference(Four inputs, const AttentionOptions& options)
      : inputs_(std::move(inputs)), options_(options) {
    for (Tensor& result : results_)
      result = Tensor::Zeros(inputs_[0].shape(), DType::kF64, Device::Cpu());
  }

  const Four& GrowTo(int64_t length) {
    const ContextScope scope(cpu_);
    const auto& [q, k, v, dout] = inputs_;
    const auto& [out, dq, dk, dv] = results_;
    const auto added = [&](const Tensor& rows) { return rows.Rows(length_, length); };
    const auto all = [&](const Tensor& rows) { return rows.Rows(0, length); };
    const Tensor weights = MatMul(added(q), Transpose(all(k)));
    const Tensor gradients = MatMul(added(dout), Transpose(all(v)));
    for (int64_t i = 0; i < weights.rows(); ++i) {
      const std::span row = weights.Rows(i, i + 1).span<double>();
      const std::span drow = gradients.Rows(i, i + 1).span<double>();
      const int64_t visible = length_ + i + 1;
      Differentiate(row.first(visible), drow.first(visible));
      std::ranges::fill(row.subspan(visible), 0);
      std::ranges::fill(drow.subspan(visible), 0);
    }
    added(out).CopyFrom(MatMul(weights, all(v)));
    added(dq).CopyFrom(MatMul(gradients, all(k)));
    all(dk).AddFrom(MatMul(Transpose(gradients), added(q)));
    all(dv).AddFrom(MatMul(Transpose(weights), added(dout)));
    length_ = length;
    return results_;
  }

 private:
  // Turns a query's scores into weights, and the gradients of those into the scores'.
  void Differentiate(std::span<double> scores, std::span<double> gradients) const {
    const size_t count = scores.size();
    double* weight = scores.data();
    double* gradient = gradients.data();
    if (options_.kind == AttentionKind::kHstu) {
      const auto max_len = static_cast<double>(options_.max_len);
      for (size_t j = 0; j < count; ++j) {
        const double sigmoid = 1 / (1 + std::exp(-weight[j]));
        gradient[j] *= sigmoid * (1 + weight[j] * (1 - sigmoid)) / max_len;
        weight[j] *= sigmoid / max_len;
      }
      return;
    }
    const double scale = 1 / std::sqrt(inputs_[0].cols());
    double total = 0;
    double mean = 0;
    for (size_t j = 0; j < count; ++j) total += weight[j] = std::exp(scale * weight[j]);
    for (size_t j = 0; j < count; ++j) mean += (weight[j] /= total) * gradient[j];
    for (size_t j = 0; j < count; ++j) gradient[j] = scale * weight[j] * (gradient[j] - mean);
  }

  Context cpu_;
  Four inputs_;
  AttentionOptions options_;
  Four results_;
  int64_t length_ = 0;
};

// A way through the op.
struct Route {
  AttentionPath path;
  DType dtype;
  // Those of OpCase.
  double tolerance;
};

struct HeadCase {
  Device device;
  AttentionKind kind;
  int64_t head_dim;
};

class LongSequenceTest : public ::testing::TestWithParam<HeadCase> {
 public:
  static std::string NameOf(const ::testing::TestParamInfo<HeadCase>& info) {
    const auto& [device, kind, head_dim] = info.param;
    return std::string(device.is_cuda() ? "Cuda" : "Cpu") +
           (kind == AttentionKind::kHstu ? "Hstu" : "Softmax") + std::to_string(head_dim);
  }

 protected:
  void SetUp() override {
    REEL_SKIP_WITHOUT(GetParam().device);
    scope_.emplace(
        context_.emplace(ContextOptions{.device = GetParam().device, .check_memory = true}));
  }

  static std::vector<Route> Routes() {
    if (!GetParam().device.is_cuda()) return {{AttentionPath::kCpu, DType::kF32, 2e-5}};
    std::vector<Route> routes = {{AttentionPath::kShort, DType::kBF16, 1.5e-2},
                                 {AttentionPath::kShort, DType::kF16, 2e-3}};
    const bool is_hopper =
        internal::TryOnCuda(Tensor::Empty({0}, DType::kF32), [](const auto& gpu) {
          return gpu.runs_sm90a() && gpu.shared_bytes() >= internal::kHopperSharedBytes;
        });
    if (is_hopper) routes.push_back({AttentionPath::kLong, DType::kBF16, 1.5e-2});
    return routes;
  }

  // Spare rows make a batch look long, and empty sequences make it look short.
  static Segments SegmentsFor(const Route& route, const std::vector<int64_t>& lengths,
                              const AttentionOptions& options) {
    const int64_t live = std::reduce(lengths.begin(), lengths.end());
    AttentionShape shape = {.rows = live + 3,
                            .sequences = std::ssize(lengths),
                            .heads = options.heads,
                            .head_dim = GetParam().head_dim,
                            .max_len = options.max_len};
    if (route.path == AttentionPath::kShort) shape.sequences += shape.rows;
    while (route.path == AttentionPath::kLong && ChoosePath(shape, kH100) != route.path)
      shape.rows += 500;
    return Segments::FromLengths(lengths,
                                 Capacity{.rows = shape.rows, .sequences = shape.sequences});
  }

  // The results for the live rows, on the CPU. `live` are their inputs, in pieces. It fails
  // unless a profile names the route's path for both passes.
  static Four Take(const Route& route, const std::vector<Four>& live,
                   const std::vector<int64_t>& lengths, const AttentionOptions& options,
                   std::vector<int64_t> targets = {}) {
    const Segments segments = SegmentsFor(route, lengths, options);
    Four inputs;
    int64_t rows = 0;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = Tensor::Full({segments.rows(), live[0][i].cols()}, 1, route.dtype);
      rows = 0;
      for (const Four& piece : live) {
        inputs[i].Rows(rows, rows + piece[i].rows()).CopyFrom(piece[i]);
        rows += piece[i].rows();
      }
    }
    if (!targets.empty()) targets.resize(segments.sequences());
    const Indices num_targets = targets.empty() ? Indices() : Indices::Of(targets);
    Four results;
    Profiler profiler;
    profiler.Run([&] { results = ForwardAndBack(inputs, segments, options, num_targets); });
    profiler.Collect();
    const OpTime op = profiler.Means().at(0);
    EXPECT_EQ(op.name, internal::NameOf(route.path));
    EXPECT_GT(std::min(op.forward_seconds, op.backward_seconds), 0);
    for (Tensor& result : results) result = result.Rows(0, rows).To(Device::Cpu());
    return results;
  }

  static Four Rows(Four tensors, int64_t begin, int64_t end) {
    for (Tensor& tensor : tensors) tensor = tensor.Rows(begin, end);
    return tensors;
  }

  static Four OnDevice(Four tensors) {
    for (Tensor& tensor : tensors) tensor = tensor.To(DType::kF32).To(GetParam().device);
    return tensors;
  }

  static Four InF64(const Four& inputs, const std::vector<int64_t>& lengths,
                    const AttentionOptions& options, const std::vector<int64_t>& targets = {}) {
    Context context;
    const ContextScope scope(context);
    return ForwardAndBack(inputs, SegmentsOf(lengths), options,
                          targets.empty() ? Indices() : Indices::Of(targets));
  }

  static void ExpectNear(const Four& actual, const Four& expected, const Route& route) {
    constexpr std::array kNames = {"out", "dq", "dk", "dv"};
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i], IsNear(expected[i], route.tolerance))
          << kNames[i] << " of " << internal::NameOf(route.path) << " in " << route.dtype;
    }
  }

 private:
  std::optional<Context> context_;
  std::optional<ContextScope> scope_;
};

// A batch has the sequence twice, so that the second begins beside a tile's edge too. Its two ends
// are compared each on their own scale, since that is where a wrong mask shows.
TEST_P(LongSequenceTest, LengthsAtEveryTileEdgeMatchF64) {
  const AttentionOptions options = {.kind = GetParam().kind, .max_len = 7};
  const std::vector<int64_t> lengths = LengthsAtTileEdges(GetParam().device);
  const Four exact = Draw(lengths.back(), GetParam().head_dim, options);
  const Four inputs = OnDevice(exact);
  GrowingReference reference(exact, options);
  for (const int64_t length : lengths) {
    SCOPED_TRACE(length);
    const Four& expected = reference.GrowTo(length);
    const Four sequence = Rows(inputs, 0, length);
    const int64_t end_rows = length == lengths.back() ? length : std::min<int64_t>(length, 130);
    for (const Route& route : Routes()) {
      const Four actual = Take(route, {sequence, sequence}, {length, length}, options);
      for (const int64_t first : {int64_t{0}, length - end_rows}) {
        for (const int64_t at : {first, length + first})
          ExpectNear(Rows(actual, at, at + end_rows), Rows(expected, first, first + end_rows),
                     route);
      }
    }
    if (HasFailure()) return;
  }
}

// More tasks than a GPU has blocks, with and without targets.
TEST_P(LongSequenceTest, AJaggedBatchOfManyHeadsMatchesF64AndRepeatsExactly) {
  const AttentionOptions options = {.kind = GetParam().kind, .heads = 5, .max_len = 7};
  const std::vector<int64_t> lengths = {700, 0, 1, 130, 515, 5, 64, 300, 3, 3};
  const Four exact =
      Draw(std::reduce(lengths.begin(), lengths.end()), GetParam().head_dim, options);
  for (const std::vector<int64_t>& targets :
       {std::vector<int64_t>(), {600, 0, 1, 0, 515, 2, 1, 129, 0, 3}}) {
    const Four expected = InF64(exact, lengths, options, targets);
    for (const Route& route : Routes()) {
      const Four actual = Take(route, {OnDevice(exact)}, lengths, options, targets);
      ExpectNear(actual, expected, route);
      const Four again = Take(route, {OnDevice(exact)}, lengths, options, targets);
      for (size_t i = 0; i < actual.size(); ++i) EXPECT_THAT(again[i], IsIdenticalTo(actual[i]));
    }
  }
}

// More than the long kernels' plan sorts at a time.
TEST_P(LongSequenceTest, ThousandsOfSequencesMatchF64) {
  const AttentionOptions options = {.kind = GetParam().kind, .max_len = 1 << 20};
  std::vector<int64_t> lengths(2300);
  for (int64_t b = 0; b < std::ssize(lengths); ++b)
    lengths[b] = b % 250 == 23 ? 150 + b / 10 : b % 5;
  const Four exact =
      Draw(std::reduce(lengths.begin(), lengths.end()), GetParam().head_dim, options);
  const Four expected = InF64(exact, lengths, options);
  for (const Route& route : Routes()) {
    // Divided by this max_len, HSTU's results are too small for f16.
    if (route.dtype != DType::kF16)
      ExpectNear(Take(route, {OnDevice(exact)}, lengths, options), expected, route);
  }
}

TEST_P(LongSequenceTest, ChangingATargetChangesNoOtherRow) {
  constexpr int64_t kRows = 400;
  constexpr int64_t kChanged = 250;
  const AttentionOptions options = {.kind = GetParam().kind, .max_len = 7};
  for (const Route& route : Routes()) {
    const Four inputs = OnDevice(Draw(kRows, GetParam().head_dim, options));
    const Tensor before = Take(route, {inputs}, {kRows}, options, {300})[0];
    for (const Tensor& input : inputs)
      input.Rows(kChanged, kChanged + 1).CopyFrom(RandomNormal({1, input.cols()}, 5));
    const Tensor after = Take(route, {inputs}, {kRows}, options, {300})[0];
    EXPECT_THAT(after.Rows(0, kChanged), IsIdenticalTo(before.Rows(0, kChanged)));
    EXPECT_THAT(after.Rows(kChanged, kChanged + 1),
                Not(IsNear(before.Rows(kChanged, kChanged + 1), 0.1)));
    EXPECT_THAT(after.Rows(kChanged + 1, kRows), IsIdenticalTo(before.Rows(kChanged + 1, kRows)));
  }
}

// A first column adds a term that grows with the key's age, or with its youth, and is far above or
// below zero. An online softmax then moves its shift at every step, or never.
TEST_P(LongSequenceTest, ScoresOfAnySizeAndTrendMatchF64) {
  constexpr int64_t kRows = 600;
  const AttentionOptions options = {.kind = GetParam().kind, .max_len = 1000};
  const Four exact = Draw(kRows, GetParam().head_dim, options);
  exact[1].Columns(0, 1).CopyFrom(
      Tabulate(kRows, 1, [](int64_t row, int64_t) { return 12 - std::floor(row / 25.0); }));
  for (const double slope : {64, -64}) {
    exact[0].Columns(0, 1).CopyFrom(Tabulate(kRows, 1, [&](int64_t, int64_t) { return slope; }));
    const Tensor expected = InF64(exact, {kRows}, options)[0];
    for (const Route& route : Routes()) {
      EXPECT_THAT(Take(route, {OnDevice(exact)}, {kRows}, options)[0],
                  IsNear(expected, route.tolerance))
          << internal::NameOf(route.path) << " in " << route.dtype << " at " << slope;
    }
  }
}

// dout · v lies far above the range of f16, or far below. q and k make up for it, so dq does not.
TEST_P(LongSequenceTest, HugeAndTinyProductsKeepTheirPrecision) {
  constexpr int64_t kRows = 600;
  const AttentionOptions options = {.kind = GetParam().kind, .max_len = 7};
  for (const double size : {0x1p8, 0x1p-10}) {
    Four exact = Draw(kRows, GetParam().head_dim, options);
    Context cpu;
    const auto multiply = [&](int input, double factor) {
      const ContextScope scope(cpu);
      exact[input] = Scale(exact[input], factor).To(DType::kBF16).To(DType::kF16).To(DType::kF64);
    };
    multiply(0, size);
    multiply(1, 1 / size);
    multiply(2, size);
    multiply(3, size);
    const Tensor dq = InF64(exact, {kRows}, options)[1];
    for (const Route& route : Routes()) {
      EXPECT_THAT(Take(route, {OnDevice(exact)}, {kRows}, options)[1], IsNear(dq, route.tolerance))
          << internal::NameOf(route.path) << " in " << route.dtype << " at " << size;
    }
  }
}

TEST_P(LongSequenceTest, AGraphOnViewsOfOneProjectionRepeatsThePlainCall) {
  const AttentionOptions options = {.kind = GetParam().kind, .heads = 2, .max_len = 7};
  for (const Route& route : Routes()) {
    const Segments segments = SegmentsFor(route, {333, 90}, options);
    const int64_t dim = options.heads * GetParam().head_dim;
    const Tensor projection = RandomNormal({segments.rows(), 4 * dim}, 0.3).To(route.dtype);
    Four views;
    Four copies;
    for (int64_t i = 0; i < std::ssize(views); ++i) {
      views[i] = projection.Columns(i * dim, (i + 1) * dim);
      copies[i] = views[i].EmptyLike();
      copies[i].CopyFrom(views[i]);
    }
    const Four expected = ForwardAndBack(copies, segments, options);
    Four actual;
    const Graph graph([&] { actual = ForwardAndBack(views, segments, options); });
    graph.Replay();
    graph.Replay();
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_THAT(actual[i], IsIdenticalTo(expected[i]));
  }
}

std::vector<HeadCase> HeadCases() {
  std::vector<HeadCase> cases;
  for (const AttentionKind kind : {AttentionKind::kSoftmax, AttentionKind::kHstu}) {
    cases.push_back({Device::Cpu(), kind, 4});
    for (const int64_t head_dim : {50, 64, 96, 128, 136, 256})
      cases.push_back({Device::Cuda(), kind, head_dim});
  }
  return cases;
}

INSTANTIATE_TEST_SUITE_P(, LongSequenceTest, ::testing::ValuesIn(HeadCases()),
                         LongSequenceTest::NameOf);

}  // namespace
}  // namespace reel
