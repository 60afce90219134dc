#pragma once

#include "reel/core/internal/kernel.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel::internal {

// exp(-24) is far below the rounding of an f32 sum that starts at 1.
constexpr int kMostTopTargets = 24;

// The elements of an i32 or i64 tensor, as tokens.
class TokenView {
 public:
  TokenView(const Tensor& tokens, const TopTargetOptions& options)
      : data_(tokens.raw()),
        is_i64_(tokens.dtype() == DType::kI64),
        vocab_(options.vocab),
        padding_(options.padding) {}

  REEL_HOST_DEVICE int64_t operator[](int64_t at) const {
    return is_i64_ ? static_cast<const int64_t*>(data_)[at]
                   : static_cast<const int32_t*>(data_)[at];
  }

  REEL_HOST_DEVICE bool IsValid(int64_t token) const {
    return token >= 0 && token < vocab_ && token != padding_;
  }

 private:
  const void* data_;
  bool is_i64_;
  int64_t vocab_;
  int64_t padding_;
};

// These two give the elements that a row looks at, in the two layouts of tokens.
struct PaddedWindows {
  REEL_HOST_DEVICE RowRange operator()(int64_t row) const {
    const int64_t begin = row / steps * stride + row % steps;
    return {begin, begin + window};
  }

  int64_t steps;
  int64_t stride;
  int64_t window;
};

struct JaggedWindows {
  REEL_HOST_DEVICE RowRange operator()(int64_t row) const {
    if (rows.Owner(row) < 0) return {0, 0};
    const RowRange all = token_rows.Sequence(rows.Owner(row));
    const int64_t begin = all.begin + rows.UpTo(row).size() - 1;
    return {begin, begin + std::min(window, all.end - begin)};
  }

  SegmentsView rows;
  SegmentsView token_rows;
  int64_t window;
};

template <typename Windows>
struct SparseWriter {
  Windows windows;
  TokenView tokens;
  Matrix<int32_t> ids;
  Matrix<float> weights;
};

template <typename Windows>
void WriteSparseTargets(CpuContext& context, const SparseWriter<Windows>& writer);
template <typename Windows>
void WriteSparseTargets(CudaContext& context, const SparseWriter<Windows>& writer);

// `out` is a whole tensor, [batch * steps, vocab].
void WriteDenseTargets(CpuContext& context, const PaddedWindows& windows, const TokenView& tokens,
                       const Tensor& out);
void WriteDenseTargets(CudaContext& context, const PaddedWindows& windows, const TokenView& tokens,
                       const Tensor& out);

}  // namespace reel::internal
