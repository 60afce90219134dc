#include "gated_mean.h"

#include "reel/models/check_branch.h"
#include "reel/testing/matchers.h"
#include "reel/testing/random_inputs.h"
#include "running_mean.h"

namespace {

TEST(RunningMean, StartsAnewInEachSequence) {
  const reel::Jagged x(reel::Tensor::Of<float>({1, 3, 8}).Reshape({3, 1}),
                       reel::SegmentsOf({2, 1}));
  EXPECT_THAT(RunningMean(x).values().ToVector<float>(), testing::ElementsAre(1, 2, 8));
}

TEST(GatedMean, Gradients) {
  GatedMean branch(8);
  EXPECT_THAT(GradCheck(branch, reel::RandomJagged({3, 0, 7}, 8)), reel::Passes());
}

TEST(GatedMean, KeepsTheRulesOfABranch) {
  GatedMean branch(8);
  EXPECT_THAT(CheckBranch(branch), reel::Passes());
}

TEST(GatedMean, IsTheSameOnAGpu) {
  const reel::Device gpu = reel::Device::Cuda();
  REEL_SKIP_WITHOUT(gpu);
  GatedMean branch(64);
  const reel::Jagged x = reel::RandomJagged({40, 0, 7}, 64, /*spare_rows=*/3);
  for (const reel::DType precision : {reel::DType::kF32, reel::DType::kBF16}) {
    EXPECT_THAT(GradCheck({.projections = 2, .device = gpu, .precision = precision}, branch, x),
                reel::Passes());
  }
}

TEST(GatedMean, GradientsAtFullSize) {
  GatedMean branch(128);
  EXPECT_THAT(GradCheck({.projections = 2}, branch, reel::RandomJagged({200, 50}, 128)),
              reel::Passes());
}

}  // namespace
