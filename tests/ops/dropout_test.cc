#include "reel/ops/dropout/dropout.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// The mask is the op's own to choose, so the plain version reads it off a tensor of ones.
OpCase DropoutCase(const TestShape& shape) {
  const auto plain = [=](const OpArguments& in) {
    const std::vector<double> mask =
        ApplyDropout(Tensor::Full(in[0].shape(), 1, DType::kF64), 0.25).ToVector<double>();
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t j) {
      return mask[i * shape.dim + j] == 0 ? 0 : in.At(0, i, j) / 0.75;
    });
  };
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [](const OpArguments& in) { return ApplyDropout(in[0], 0.25); },
          .plain = plain};
}

OpCase DropRowsCase(const TestShape& shape) {
  const auto chances = [=] { return Tensor::Full({shape.rows(), 1}, 0.9, DType::kF32); };
  const auto plain = [=](const OpArguments& in) {
    const std::vector<double> kept =
        DropRows(Tensor::Full({shape.rows(), 1}, 1, DType::kF64), chances()).ToVector<double>();
    return Tabulate(shape.rows(), shape.dim,
                    [&](int64_t i, int64_t j) { return kept[i] * in.At(0, i, j); });
  };
  return {.inputs = {OpInput::Rows({shape.dim})},
          .op = [=](const OpArguments& in) { return DropRows(in[0], chances()); },
          .plain = plain};
}

REEL_TEST_OP(Dropout, OnEachShape(DropoutCase));
REEL_TEST_OP(DropRows, OnEachShape(DropRowsCase));

REEL_TEST_ON_EACH_DEVICE(DropoutTest);

constexpr int64_t kSide = 300;

std::vector<float> Mask(double rate) {
  return ApplyDropout(Tensor::Full({kSide, kSide}, 1, DType::kF32), rate).ToVector<float>();
}

// The share of elements that are dropped both in `a` and, `shift` places on, in `b`.
double BothDropped(const std::vector<float>& a, const std::vector<float>& b, int64_t shift = 0) {
  const int64_t count = std::ssize(a) - shift;
  return SumOver(count, [&](int64_t i) { return a[i] == 0 && b[i + shift] == 0 ? 1 : 0; }) /
         static_cast<double>(count);
}

TEST_P(DropoutTest, DropsIndependentlyAtTheRate) {
  constexpr double kFourSigma = 0.006;
  const NoiseScope noise(1);
  const std::vector<float> first = Mask(0.3);
  const std::vector<float> second = Mask(0.3);
  const NoiseScope other(2);
  EXPECT_NEAR(BothDropped(first, first), 0.3, kFourSigma);
  EXPECT_NEAR(BothDropped(first, first, 1), 0.09, kFourSigma);
  EXPECT_NEAR(BothDropped(first, first, kSide), 0.09, kFourSigma);
  EXPECT_NEAR(BothDropped(first, second), 0.09, kFourSigma);
  EXPECT_NEAR(BothDropped(first, Mask(0.3)), 0.09, kFourSigma);
}

TEST_P(DropoutTest, IsTheIdentityOutsideANoiseScope) {
  {
    const NoiseScope ended(1);
  }
  EXPECT_THAT(Mask(0.5), Each(1));
}

TEST_P(DropoutTest, DroppedRowsHaveTheMeanThatItGivesOutsideANoiseScope) {
  const Tensor ones = Tensor::Full({kSide * kSide, 1}, 1, DType::kF32);
  EXPECT_THAT(DropRows(ones, 0.75 * ones).ToVector<float>(), Each(0.75));
  const NoiseScope noise(1);
  const std::vector<float> kept = DropRows(ones, 0.75 * ones).ToVector<float>();
  EXPECT_THAT(kept, Each(::testing::AnyOf(0, 1)));
  EXPECT_NEAR(BothDropped(kept, kept), 0.25, 0.006);
}

TEST_P(DropoutTest, RefusesARateOfOne) {
  EXPECT_THAT([] { return Mask(1); }, Fails("Dropout: the rate must be in [0, 1), got 1"));
}

}  // namespace
}  // namespace reel
