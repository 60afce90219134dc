// The CPU's own matrix products, and the loss that is made of them, on any number of threads.
#include <functional>
#include <vector>

#include "reel/core/random.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/loss/loss.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using TensorList = std::vector<Tensor>;
using ListOp = std::function<Tensor(const TensorList&)>;

// The result of `op`, and the gradients by its inputs for a fixed gradient of that.
TensorList WithGradients(const ListOp& op, TensorList inputs, int threads, DType dtype) {
  Context context({.device = Device::Cpu(), .threads = threads, .check_memory = true});
  const ContextScope scope(context);
  Tape tape;
  for (Tensor& input : inputs) tape.Watch(input = input.To(dtype));
  TensorList results = {op(inputs)};
  tape.Backward(results[0], RandomNormal(results[0].shape()).To(dtype));
  for (const Tensor& input : inputs) results.push_back(tape.GradientOf(input));
  return results;
}

// In f64 the products are plain loops. Three threads divide nothing evenly.
void ExpectAsInF64(const ListOp& op, const TensorList& inputs) {
  const TensorList exact = WithGradients(op, inputs, 1, DType::kF64);
  const TensorList by_one = WithGradients(op, inputs, 1, DType::kF32);
  const TensorList by_two = WithGradients(op, inputs, 2, DType::kF32);
  const TensorList by_three = WithGradients(op, inputs, 3, DType::kF32);
  for (size_t i = 0; i < exact.size(); ++i) {
    EXPECT_THAT(by_one[i], IsNear(exact[i], 3e-6)) << i;
    EXPECT_THAT(by_two[i], IsNear(exact[i], 3e-6)) << i;
    EXPECT_THAT(by_three[i], IsNear(exact[i], 3e-6)) << i;
  }
}

// The layer runs twice, so that its gradients are both overwritten and added to.
void ExpectLayerAsInF64(int64_t rows, int64_t in, int64_t out) {
  SCOPED_TRACE(::testing::Message() << rows << " rows from " << in << " to " << out);
  ExpectAsInF64(
      [](const TensorList& x) { return ApplyLinear(x[0], x[1], x[2]) + ApplyLinear(x[0], x[1]); },
      {RandomNormal({rows, in}), RandomNormal({out, in}), RandomNormal({out})});
}

TEST(CpuProductsTest, EveryRemainderOfRowsAndColumns) {
  for (int64_t out = 1; out <= 82; ++out) ExpectLayerAsInF64(5 + out % 13, 83 - out, out);
}

TEST(CpuProductsTest, SeveralPanelsDeep) {
  for (const int64_t in : {127, 128, 129, 300}) ExpectLayerAsInF64(7, in, 64);
}

TEST(CpuProductsTest, ThreadsDivideRowsColumnsOrDepth) {
  ExpectLayerAsInF64(1601, 16, 67);
  ExpectLayerAsInF64(259, 64, 64);
  ExpectLayerAsInF64(9, 33, 1031);
}

TEST(CpuProductsTest, AWideLayer) { ExpectLayerAsInF64(130, 129, 131); }

TEST(CpuProductsTest, AttentionOverTilesAndThreads) {
  for (const AttentionKind kind : {AttentionKind::kHstu, AttentionKind::kSoftmax}) {
    ExpectAsInF64(
        [=](const TensorList& x) {
          const auto [q, k, v] = Jagged(x[0], SegmentsOf({1, 97, 0, 32, 33, 16, 17}, 5)).Split<3>();
          return CausalAttention(q, k, v, {kind, 3, 100}).values();
        },
        {RandomNormal({201, 3 * 3 * 20}, 0.5)});
  }
}

// Two targets for each row, with these weights. Every seventh row has none, nor have the last few.
ListOp LossOfPairs(float first_weight, float second_weight) {
  return [=](const TensorList& x) {
    const int64_t rows = x[0].rows();
    std::vector<int32_t> ids;
    std::vector<float> weights;
    for (int64_t row = 0; row < rows; ++row) {
      for (const int64_t id : {row, 3 * row + 1})
        ids.push_back(row % 7 == 6 || row >= rows - 3 ? -1
                                                      : static_cast<int32_t>(id % x[1].rows()));
      weights.insert(weights.end(), {first_weight, second_weight});
    }
    const SparseTargets targets = {Tensor::Of(ids).Reshape({rows, 2}),
                                   Tensor::Of(weights).Reshape({rows, 2})};
    return LinearSoftmaxLoss(x[0], x[1], targets, Tensor::Full({rows}, 0.5, DType::kF32));
  };
}

TEST(CpuProductsTest, LossOverBlocksAndThreads) {
  for (const int64_t rows : {4, 67, 68, 131, 420}) {
    SCOPED_TRACE(rows);
    ExpectAsInF64(LossOfPairs(1, 0.25), {RandomNormal({rows, 19}), RandomNormal({301, 19}, 0.5)});
  }
}

TEST(CpuProductsTest, WeightsThatCancelLeaveTheDifferenceOfTwoScores) {
  const TensorList inputs = {Tensor::Of<float>({2, 1, 1, 1}).Reshape({4, 1}),
                             Tensor::Of<float>({3, 7, 1}).Reshape({3, 1})};
  Tape tape;
  tape.Watch(inputs[1]);
  const Tensor loss = LossOfPairs(1, -1)(inputs);
  tape.Backward(loss);
  EXPECT_EQ(loss.Item(), 0.5 * 2 * (7 - 3));
  EXPECT_THAT(tape.GradientOf(inputs[1]).ToVector<float>(), ElementsAre(-1, 1, 0));
}

TEST(CpuProductsTest, OneThreadGivesTheBitsOfTwo) {
  const ListOp op = [](const TensorList& x) {
    return LossOfPairs(1, 0.25)({ApplyLinear(x[0], x[1]), x[2]});
  };
  const TensorList inputs = {RandomNormal({700, 24}), RandomNormal({32, 24}, 0.2),
                             RandomNormal({301, 32})};
  const TensorList by_one = WithGradients(op, inputs, 1, DType::kF32);
  const TensorList by_two = WithGradients(op, inputs, 2, DType::kF32);
  for (size_t i = 0; i < by_one.size(); ++i) EXPECT_THAT(by_two[i], IsIdenticalTo(by_one[i])) << i;
}

}  // namespace
}  // namespace reel
