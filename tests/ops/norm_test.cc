#include "reel/ops/norm/norm.h"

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

}  // namespace
}  // namespace reel
