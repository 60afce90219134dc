#include "reel/ops/linear/linear.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

std::vector<OpCase> LinearCases(bool bias) {
  return OnEachShape([=](const TestShape& shape) {
    const int64_t out = shape.dim % 8 == 0 ? 2 * shape.dim : 3;
    OpCase made = {.inputs = {OpInput::Rows({shape.dim}), OpInput::Weight({out, shape.dim})},
                   .zero_gradients = shape.IfEmpty(bias ? std::vector{1, 2} : std::vector{1})};
    if (bias) made.inputs.push_back(OpInput::Weight({out}));
    made.op = [=](const OpArguments& in) {
      return ApplyLinear(in[0], in[1], bias ? in[2] : Tensor());
    };
    made.plain = [=](const OpArguments& in) {
      return Tabulate(shape.rows(), out, [&](int64_t i, int64_t j) {
        return SumOver(shape.dim, [&](int64_t d) { return in.At(0, i, d) * in.At(1, j, d); }) +
               (bias ? in.At(2, j) : 0);
      });
    };
    return made;
  });
}

REEL_TEST_OP(Linear, LinearCases(true));
REEL_TEST_OP(LinearWithoutBias, LinearCases(false));

// Their weights' gradients share a launch, and have more squares than the GPU takes at once.
TEST(LinearCudaTest, ManyLargeLayersInBf16MatchF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  const Tensor x = RandomNormal({2000, 1016}).To(DType::kBF16);
  const Tensor seed = RandomNormal({2000, 1000}).To(DType::kBF16);
  std::vector<Tensor> leaves;
  for (int layer = 0; layer < 5; ++layer)
    leaves.insert(leaves.end(), {Tensor::Zeros({1000, 1016}, DType::kF32), RandomNormal({1000})});
  const auto gradients = [&](DType dtype) {
    Tape tape;
    for (const Tensor& leaf : leaves) tape.Watch(leaf);
    Tensor sum = Tensor::Zeros(seed.shape(), dtype);
    for (size_t i = 0; i < leaves.size(); i += 2)
      sum = Scale(sum, 2) + ApplyLinear(x.To(dtype), leaves[i], leaves[i + 1]);
    tape.Backward(sum, seed.To(dtype));
    std::vector<Tensor> all = leaves;
    for (Tensor& leaf : all) leaf = tape.GradientOf(leaf);
    return all;
  };
  const std::vector<Tensor> narrow = gradients(DType::kBF16);
  const std::vector<Tensor> wide = gradients(DType::kF32);
  for (size_t i = 0; i < wide.size(); ++i) EXPECT_THAT(narrow[i], IsNear(wide[i], 1e-4)) << i;
}

TEST(LinearTest, Gradients) {
  Linear linear({.in = 5, .out = 3});
  EXPECT_THAT(GradCheck(linear, RandomNormal({4, 5})), Passes());
}

TEST(LinearTest, StartsUniformWithinTheFanInBound) {
  const std::vector<float> weights =
      Linear({.in = 100, .out = 50}).Weights()["weight"].ToVector<float>();
  EXPECT_NEAR(std::ranges::max(weights), 0.1, 1e-3);
  EXPECT_NEAR(std::ranges::min(weights), -0.1, 1e-3);
}

TEST(LinearTest, NamesAWrongWeight) {
  EXPECT_THAT([] { return ApplyLinear(RandomNormal({2, 3}), RandomNormal({4, 5})); },
              Fails("Linear: weight must be [4, 3] to go with f32[2, 3] on cpu, got f32[4, 5]"));
}

}  // namespace
}  // namespace reel
