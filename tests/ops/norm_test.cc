#include "reel/ops/norm/norm.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

OpCase LayerNormCase(const TestShape& shape) {
  const auto dim = static_cast<double>(shape.dim);
  const auto plain = [=](const OpArguments& in) {
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t j) {
      const double mean = SumOver(shape.dim, [&](int64_t d) { return in.At(0, i, d); }) / dim;
      const double variance =
          SumOver(shape.dim, [&](int64_t d) { return std::pow(in.At(0, i, d) - mean, 2); }) / dim;
      return (in.At(0, i, j) - mean) / std::sqrt(variance + 0.01);
    });
  };
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return LayerNorm(in[0], 0.01); },
          .plain = plain};
}

OpCase CosineCase(const TestShape& shape) {
  const auto plain = [=](const OpArguments& in) {
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t j) {
      return in.At(0, i, j) /
             std::sqrt(SumOver(shape.dim, [&](int64_t d) { return std::pow(in.At(0, i, d), 2); }));
    });
  };
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return CosineNormalize(in[0]); },
          .plain = plain};
}

REEL_TEST_OP(LayerNorm, OnEachShape(LayerNormCase));
REEL_TEST_OP(CosineNormalize, OnEachShape(CosineCase));

REEL_TEST_ON_EACH_DEVICE(NormTest);

TEST_P(NormTest, ARowOfZerosStaysZero) {
  const Tensor zeros = Tensor::Zeros({2, 9}, DType::kF32);
  EXPECT_THAT(CosineNormalize(zeros).ToVector<float>(), Each(0));
  EXPECT_THAT(LayerNorm(zeros).ToVector<float>(), Each(0));
}

TEST_P(NormTest, ALargeMeanDoesNotSwampTheVariance) {
  const Tensor x = Tensor::Of<float>({10'001, 9'999}).Reshape({1, 2});
  EXPECT_THAT(LayerNorm(x), IsNear(Tensor::Of<float>({1, -1}).Reshape({1, 2}), 1e-5));
}

TEST(AffineLayerNormTest, StartsAsPlainLayerNormAndHasGradients) {
  AffineLayerNorm norm({.dim = 6});
  const Tensor x = RandomNormal({3, 6});
  EXPECT_THAT(norm(x), IsIdenticalTo(LayerNorm(x, 1e-5)));
  EXPECT_THAT(GradCheck(norm, x), Passes());
}

// In bf16 a GPU has one kernel for each pass, whose blocks take many rows in the backward one.
TEST(AffineLayerNormCudaTest, Bf16MatchesF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  for (const Shape& shape :
       {Shape{3, 8}, Shape{9001, 128}, Shape{70, 200}, Shape{2500, 264}, Shape{1200, 1024}}) {
    const AffineLayerNorm norm({.dim = shape.cols()});
    for (const auto& [name, weight] : norm.Weights()) weight.CopyFrom(RandomNormal(weight.shape()));
    const Tensor rows = RandomNormal(shape).To(DType::kBF16);
    const Tensor seed = RandomNormal(shape).To(DType::kBF16);
    const auto run = [&](DType dtype) {
      TensorMap results = norm.Weights();
      const Tensor x = results["x"] = rows.To(dtype);
      Tape tape;
      for (const auto& [name, tensor] : results) tape.Watch(tensor);
      const Tensor out = norm(x) + x;
      tape.Backward(out, seed.To(dtype));
      for (auto& [name, tensor] : results) tensor = tape.GradientOf(tensor);
      results["out"] = out;
      return results;
    };
    const TensorMap wide = run(DType::kF32);
    const TensorMap again = run(DType::kBF16);
    for (const auto& [name, tensor] : run(DType::kBF16)) {
      EXPECT_THAT(tensor, IsNear(wide.at(name), 1e-2)) << name << shape;
      EXPECT_THAT(tensor, IsIdenticalTo(again.at(name))) << name << shape;
    }
  }
}

}  // namespace
}  // namespace reel
