// Attention and the convolution among targets, against the same ops on each row's own sequence.
#include <numeric>

#include "reel/ops/attention/attention.h"
#include "reel/ops/conv/conv.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// Alone, in runs, and at both ends of sequences.
bool IsTargetRow(int64_t row) { return row % 7 < 2 || row % 5 == 0 || (row >= 150 && row < 220); }

TargetRows TargetsAmong(const BatchShape& batch) {
  std::vector<bool> is_target(std::reduce(batch.lengths.begin(), batch.lengths.end()));
  for (size_t row = 0; row < is_target.size(); ++row) is_target[row] = IsTargetRow(row);
  const int64_t rows = std::ssize(is_target) + batch.spare_rows;
  const Segments segments = Segments::FromLengths(
      batch.lengths, Capacity{rows, std::ssize(batch.lengths)}, Device::Cpu());
  return TargetRows::Of(is_target, segments, rows).To(CurrentDevice());
}

// `op` gets the rows of each live row's history and then that row, as the only sequence.
Tensor EachAlone(const OpArguments& in, const std::function<Jagged(const Tensor& rows)>& op) {
  const Tensor out = Tensor::Zeros(in[0].shape(), DType::kF64);
  for (int32_t row = 0; row < in[0].rows() && in.Position(row) >= 0; ++row) {
    std::vector<int32_t> seen;
    for (auto other = static_cast<int32_t>(row - in.Position(row)); other <= row; ++other) {
      if (other == row || !IsTargetRow(other)) seen.push_back(other);
    }
    out.Rows(row, row + 1).CopyFrom(LastRows(op(Tensor::Of(seen))));
  }
  return out;
}

Jagged PickedRows(const Tensor& all, const Tensor& rows) {
  return {GatherRows(all.Reshape({all.rows(), all.cols()}), rows),
          Segments::FromLengths({rows.size()})};
}

Tensor TimesOfRows(const std::vector<int32_t>& rows) {
  std::vector<int64_t> times(rows.size());
  std::ranges::transform(rows, times.begin(), [](int64_t row) { return row * row; });
  return Tensor::Of(times);
}

OpCase ScatteredAttention(const std::string& name, const BatchShape& batch, AttentionKind kind,
                          int64_t head_dim, bool biased) {
  const AttentionOptions options = {.kind = kind, .heads = head_dim > 64 ? 1 : 2, .max_len = 7};
  const OpInput rows = OpInput::Rows(
      {options.heads * head_dim},
      kind == AttentionKind::kHstu ? std::pow(4.0 / static_cast<double>(head_dim), 0.25) : 1.2);
  OpCase made = {name, batch, {rows, rows, rows}};
  if (biased)
    made.inputs.insert(made.inputs.end(),
                       {OpInput::Weight({20}), OpInput::Weight({kBiasTimeBuckets})});
  const auto bias = [=](const OpArguments& in, const std::vector<int32_t>& ids) {
    return biased ? AttentionBias{in[3], in[4], TimesOfRows(ids)} : AttentionBias();
  };
  made.op = [=](const OpArguments& in) {
    std::vector<int32_t> all(in[0].rows());
    std::iota(all.begin(), all.end(), 0);
    return AttentionWithTargets(in.Sequences(0), in.Sequences(1), in.Sequences(2), options,
                                bias(in, all), TargetsAmong(batch))
        .values();
  };
  made.plain = [=](const OpArguments& in) {
    return EachAlone(in, [&](const Tensor& ids) {
      return CausalAttention(PickedRows(in[0], ids), PickedRows(in[1], ids), PickedRows(in[2], ids),
                             options, bias(in, ids.ToVector<int32_t>()));
    });
  };
  return made;
}

std::vector<OpCase> ScatteredAttentionCases() {
  const BatchShape across = {{70, 0, 1, 160, 5}, 30};
  const BatchShape small = {{9, 66}, 1};
  return {ScatteredAttention("Softmax", across, AttentionKind::kSoftmax, 16, false),
          ScatteredAttention("Hstu", across, AttentionKind::kHstu, 16, false),
          ScatteredAttention("BiasedSoftmax", across, AttentionKind::kSoftmax, 8, true),
          ScatteredAttention("BiasedHstu", small, AttentionKind::kHstu, 5, true),
          ScatteredAttention("WideHeads", small, AttentionKind::kSoftmax, 128, false),
          ScatteredAttention("WidestHeads", small, AttentionKind::kHstu, kMaxHeadDim, true)};
}

std::vector<OpCase> ScatteredConvCases() {
  std::vector<OpCase> cases;
  for (int64_t width = 1; width <= kMaxConvWidth; ++width) {
    const BatchShape batch = {{11, 2, 0, 1, width == 4 ? 220 : 19}, 2};
    const int64_t dim = width % 2 == 0 ? 24 : 5;
    cases.push_back(
        {.name = "Width" + std::to_string(width),
         .batch = batch,
         .inputs = {OpInput::Rows({dim}), OpInput::Rows({dim, width})},
         .op =
             [=](const OpArguments& in) {
               return ConvolveWithTargets(in.Sequences(0), in[1], TargetsAmong(batch)).values();
             },
         .plain =
             [=](const OpArguments& in) {
               return EachAlone(in, [&](const Tensor& ids) {
                 return DynamicConvolve(
                     PickedRows(in[0], ids),
                     PickedRows(in[1], ids).values().Reshape({ids.size(), dim, width}));
               });
             }});
  }
  return cases;
}

// Row 1 goes nowhere, and two rows come from nowhere.
std::vector<OpCase> MoveRowsCases() {
  const std::vector<int32_t> from = {3, -1, 0, 2, -1};
  return {{.name = "SomeOfThem",
           .batch = {{4}, 0},
           .inputs = {OpInput::Rows({11})},
           .op =
               [=](const OpArguments& in) {
                 return MoveRows(in[0], Tensor::Of(from), Tensor::Of<int32_t>({2, -1, 3, 0}));
               },
           .plain =
               [=](const OpArguments& in) {
                 return Tabulate(5, 11, [&](int64_t row, int64_t col) {
                   return from[row] < 0 ? 0 : in.At(0, from[row], col);
                 });
               }}};
}

REEL_TEST_OP(MoveRows, MoveRowsCases());
REEL_TEST_OP(AttentionWithTargets, ScatteredAttentionCases());
REEL_TEST_OP(ConvolveWithTargets, ScatteredConvCases());

TEST(TargetRowsTest, TheyMustFitTheirSequences) {
  const Segments segments = Segments::FromLengths({2, 3});
  EXPECT_THAT([&] { TargetRows::Of({true}, segments); }, Fails("a value for each of their rows"));
  EXPECT_THAT([&] { TargetRows::AtEnds({3, 0}, segments); },
              Fails("3 targets do not fit sequence 0"));
  const TargetRows targets = TargetRows::AtEnds({1, 2}, segments);
  EXPECT_THAT(targets.history.ToVector<int32_t>(), ElementsAre(0, 2));
  const Jagged other(Tensor::Zeros({4, 2}, DType::kF32), Segments::FromLengths({4}));
  EXPECT_THAT([&] { ConvolveWithTargets(other, Tensor::Zeros({4, 2, 3}, DType::kF32), targets); },
              Fails("the targets' places"));
}

}  // namespace
}  // namespace reel
