// RowSteps in f32 on the CPU, a few rows at a time and on the calling thread, so that a kernel can
// take them while those rows are in its cache.
#pragma once

#include <optional>

#include "reel/ops/dropout/dropout_kernels.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/row_steps.h"

namespace reel::internal {

// All steps but the residual. In both passes, a block begins with the first of `rows`.
class HostSteps {
 public:
  struct Gradients {
    // As in Gradient::Update.
    Matrix<const float> dx_before;
    Matrix<float> dx;
    Matrix<float> dfactor;
  };

  explicit HostSteps(const RowSteps& steps);

  void Apply(RowRange rows, HostBlock<float> out) const;
  // Uses `dout` up.
  void ApplyBackward(RowRange rows, HostBlock<float> dout, const Gradients& gradients) const;

 private:
  void Drop(int64_t row, float* values) const;
  // The steps between the row after the norm, which is `x`, and the result.
  template <typename Row>
  void OnFromNorm(int64_t row, Row x, float* out) const;
  template <typename Row>
  void BackToNorm(int64_t row, Row x, float* gradient, float* dfactor) const;

  Matrix<const float> x_;
  std::optional<NormRule> norm_;
  bool silu_;
  Matrix<const float> factor_;
  std::optional<DropoutMask> mask_;
  float kept_scale_;
};

}  // namespace reel::internal
