#include "reel/benchmarks/matrix_cases.h"

#include <array>
#include <cmath>
#include <memory>
#include <numeric>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "reel/autograd/tape.h"
#include "reel/benchmarks/inputs.h"
#include "reel/core/context.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/ranking/ranking.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel::bench {
namespace {

constexpr DType kDType = DType::kBF16;

// From tokens to the token-order loss and both gradients.
Case TopLoss(int64_t batch, int64_t steps, int64_t vocab, int64_t dim) {
  constexpr int64_t kWindow = 16;
  const int64_t rows = batch * steps;
  const auto make = [=]() -> Call {
    const Tensor tokens = RandomTokens({batch, steps + kWindow}, vocab);
    const Tensor states = RandomTensor({rows, dim}, kDType);
    const Tensor table = Scale(RandomTensor({vocab, dim}, kDType), 1 / std::sqrt(dim));
    const Tensor mean = Tensor::Full({rows}, 1 / static_cast<double>(rows), DType::kF32);
    return {.run = [=] {
      Tape tape;
      tape.Watch(states);
      tape.Watch(table);
      tape.Backward(
          LinearSoftmaxLoss(states, table, SparseTopTargets(tokens, {vocab, kWindow}), mean));
    }};
  };
  return {.name = absl::StrFormat("top_loss/N%d_V%d_D%d_W%d", rows, vocab, dim, kWindow),
          .make = make,
          .flops = 6 * rows * vocab * dim};
}

struct AttentionShape {
  std::string name;
  std::vector<int64_t> lengths;
  int64_t heads;
  int64_t head_dim;
  // By distance and by time.
  bool has_bias = false;
};

AttentionShape Even(int64_t batch, int64_t steps, int64_t heads, int64_t head_dim) {
  return {absl::StrFormat("B%d_T%d_H%d_D%d", batch, steps, heads, head_dim),
          std::vector(batch, steps), heads, head_dim};
}

AttentionShape Uneven(int64_t batch, int64_t longest, int64_t heads, int64_t head_dim) {
  const AttentionShape shape = Even(batch, longest, heads, head_dim);
  return {"jagged_" + shape.name, JaggedLengths(batch, longest), heads, head_dim};
}

// As many rows as `batch` sequences of the longest length have.
AttentionShape Zipf(int64_t batch, int64_t longest, int64_t heads, int64_t head_dim) {
  const AttentionShape shape = Even(batch, longest, heads, head_dim);
  return {"zipf_" + shape.name, ZipfLengths(batch * longest, longest), heads, head_dim};
}

AttentionShape Biased(AttentionShape shape) {
  shape.name = "bias_" + shape.name;
  shape.has_bias = true;
  return shape;
}

AttentionBias RandomBias(int64_t rows) {
  return {.by_distance = RandomNormal({kMaxBiasDistances}),
          .by_time = RandomNormal({kBiasTimeBuckets}),
          .times = RisingTimes(rows)};
}

Case Attention(AttentionKind kind, const AttentionShape& shape, bool with_backward) {
  constexpr int64_t kSustainedBytes = int64_t{1} << 30;
  const std::vector<int64_t>& lengths = shape.lengths;
  const Shape values = {std::reduce(lengths.begin(), lengths.end()), shape.heads * shape.head_dim};
  const AttentionOptions options = {kind, shape.heads, std::ranges::max(lengths)};
  const auto make = [=]() -> Call {
    const Segments segments = Segments::FromLengths(lengths);
    const auto draw = [&] { return Jagged(RandomTensor(values, kDType), segments); };
    const AttentionBias bias = shape.has_bias ? RandomBias(values[0]) : AttentionBias();
    return {.run = [=, q = draw(), k = draw(), v = draw(), dout = draw().values()] {
      Tape tape;
      if (with_backward) {
        for (const Jagged& input : {q, k, v}) tape.Watch(input.values());
        if (shape.has_bias) {
          for (const Tensor& table : {bias.by_distance, bias.by_time}) tape.Watch(table);
        }
      }
      const Tensor out = CausalAttention(q, k, v, options, bias).values();
      if (with_backward) tape.Backward(out, dout);
    }};
  };
  // A product covers half of each square. The forward pass needs two, and both passes seven.
  const int64_t product = values.cols() * std::transform_reduce(lengths.begin(), lengths.end(),
                                                                lengths.begin(), int64_t{0});
  const int64_t bytes = (with_backward ? 11 : 4) * values.size() * SizeOf(kDType);
  return {.name = absl::StrCat(kind == AttentionKind::kHstu ? "hstu" : "attention",
                               with_backward ? "_fwd_bwd/" : "_fwd/", shape.name),
          .bytes = bytes,
          .make = make,
          .flops = (with_backward ? 7 : 2) * product,
          .sustained = bytes >= kSustainedBytes};
}

constexpr int64_t kCatalogueItems = 10'000'000;
constexpr int64_t kCatalogueDim = 128;

// i32, uniform over the catalogue.
Tensor RandomItems(int64_t count) {
  std::vector<int32_t> items(count);
  for (int32_t& item : items)
    item = static_cast<int32_t>(Context::Current().random().Below(kCatalogueItems));
  return Tensor::Of(items);
}

// The `k` best items, or with k = 0 the rank of a target, for users who leave out `seen` items
// each. The first call draws `table`. No cache holds it, so all calls share it, and no row repeats.
Case Ranking(int64_t users, int64_t k, int64_t seen, const std::shared_ptr<Tensor>& table) {
  const auto make = [=]() -> Call {
    if (!table->defined()) *table = RandomNormal({kCatalogueItems, kCatalogueDim}).To(kDType);
    const Tensor states = RandomNormal({users, kCatalogueDim}).To(kDType);
    const Jagged excluded = seen > 0 ? Jagged(RandomItems(users * seen),
                                              Segments::FromLengths(std::vector(users, seen)))
                                     : Jagged();
    if (k > 0) return {.run = [=] { FindTopItems(states, *table, k, excluded); }};
    return {.run = [=, targets = RandomItems(users)] {
      RankTargets(states, *table, targets, excluded);
    }};
  };
  return {.name = absl::StrFormat("%s/U%d_V%d_D%d_seen%d", k > 0 ? absl::StrCat("top", k) : "ranks",
                                  users, kCatalogueItems, kCatalogueDim, seen),
          .bytes = (users + kCatalogueItems) * kCatalogueDim * SizeOf(kDType),
          .make = make,
          .flops = 2 * users * kCatalogueItems * kCatalogueDim};
}

}  // namespace

std::vector<Case> RankingCases() {
  const auto table = std::make_shared<Tensor>();
  return {Ranking(4096, 10, 0, table),    Ranking(4096, 10, 200, table),
          Ranking(4096, 0, 0, table),     Ranking(4096, 0, 200, table),
          Ranking(4096, 100, 200, table), Ranking(4096, 1000, 200, table),
          Ranking(1, 10, 200, table)};
}

std::vector<Case> MatrixCases() {
  std::vector<Case> cases = {TopLoss(128, 128, 3712, 64), TopLoss(64, 256, 100'000, 128),
                             TopLoss(16, 1024, 32000, 1024)};
  const auto add = [&](AttentionKind kind, const AttentionShape& shape) {
    for (const bool with_backward : {false, true})
      cases.push_back(Attention(kind, shape, with_backward));
  };
  const std::array shapes = {Even(128, 200, 2, 64),  Even(128, 256, 4, 64),  Even(32, 2048, 8, 64),
                             Even(32, 4096, 8, 128), Even(32, 4096, 4, 256), Zipf(32, 4096, 8, 128),
                             Zipf(32, 4096, 4, 256)};
  const std::array uneven = {Uneven(256, 12, 2, 128), Uneven(128, 200, 2, 64),
                             Uneven(128, 200, 2, 256), Uneven(32, 2048, 8, 64)};
  for (const AttentionShape& shape : shapes) add(AttentionKind::kSoftmax, shape);
  for (const AttentionShape& shape : shapes) add(AttentionKind::kHstu, shape);
  for (const AttentionShape& shape : uneven) add(AttentionKind::kHstu, shape);
  for (const AttentionShape& shape : uneven) add(AttentionKind::kHstu, Biased(shape));
  return cases;
}

}  // namespace reel::bench
