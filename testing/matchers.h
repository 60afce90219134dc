// GoogleTest matchers for tensors and gradient checks.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "reel/autograd/grad_check.h"
#include "reel/core/tensor.h"

// Skips the current test, with the reason, unless `device` is available.
#define REEL_SKIP_WITHOUT(device) \
  if (!(device).available()) GTEST_SKIP() << (device).WhyUnavailable()

namespace reel {

// EXPECT_THAT(GradCheck(module, input), Passes());
::testing::Matcher<const GradCheckResult&> Passes();

// A float tensor of the same shape, on any device, in which no element is further from `expected`'s
// than `absolute` plus `relative` times the largest magnitude in `expected`. A NaN never matches.
::testing::Matcher<const Tensor&> IsNear(const Tensor& expected, double relative,
                                         double absolute = 0);

// A tensor of the same dtype and shape, on any device, with the same bits.
::testing::Matcher<const Tensor&> IsIdenticalTo(const Tensor& expected);

}  // namespace reel
