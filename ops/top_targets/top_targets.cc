#include "reel/ops/top_targets/top_targets.h"

#include <algorithm>
#include <limits>

#include "reel/core/error.h"
#include "reel/core/internal/dispatch.h"
#include "reel/core/profile.h"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel {
namespace {

constexpr std::string_view kDense = "DenseTopTargets";
constexpr std::string_view kSparse = "SparseTopTargets";

void RequireOptions(std::string_view op, const TopTargetOptions& options) {
  constexpr int64_t kLargestVocab = std::numeric_limits<int32_t>::max();
  constexpr int64_t kLongestWindow = 1 << 24;  // f32 holds every score up to here
  Require(options.vocab > 0 && options.vocab <= kLargestVocab, op, "vocab must be from 1 to ",
          kLargestVocab, ", got ", options.vocab);
  Require(options.window > 0 && options.window <= kLongestWindow, op, "window must be from 1 to ",
          kLongestWindow, ", got ", options.window);
}

void RequireTokens(std::string_view op, const Tensor& tokens, int rank) {
  Require(tokens.rank() == rank && (tokens.dtype() == DType::kI32 || tokens.dtype() == DType::kI64),
          op, "tokens must be i32 or i64 ", rank == 1 ? "[rows]" : "[batch, steps + window]",
          ", got ", tokens);
}

internal::PaddedWindows WindowsOf(std::string_view op, const Tensor& tokens,
                                  const TopTargetOptions& options) {
  RequireOptions(op, options);
  RequireTokens(op, tokens, 2);
  Require(tokens.cols() > options.window, op, "the rows of ", tokens,
          " must be longer than the window of ", options.window);
  return {tokens.cols() - options.window, tokens.row_stride(), options.window};
}

template <typename Windows>
SparseTargets Sparse(int64_t rows, const Windows& windows, const Tensor& tokens,
                     const TopTargetOptions& options) {
  const TraceScope trace(kSparse);
  const Shape shape = {rows, std::min<int64_t>(options.window, internal::kMostTopTargets)};
  SparseTargets targets = {tokens.EmptyLike(shape, DType::kI32),
                           tokens.EmptyLike(shape, DType::kF32)};
  const internal::SparseWriter<Windows> writer = {.windows = windows,
                                                  .tokens = internal::TokenView(tokens, options),
                                                  .ids = Matrix<int32_t>(targets.ids),
                                                  .weights = Matrix<float>(targets.weights)};
  internal::Dispatch(tokens, [&](auto& context) { WriteSparseTargets(context, writer); });
  return targets;
}

}  // namespace

Tensor DenseTopTargets(const Tensor& tokens, const TopTargetOptions& options, DType dtype) {
  const TraceScope trace(kDense);
  constexpr int64_t kLargestF16 = 65504;
  const internal::PaddedWindows windows = WindowsOf(kDense, tokens, options);
  Require(IsFloat(dtype) && (dtype != DType::kF64 || !tokens.device().is_cuda()), kDense,
          "cannot write ", dtype, " scores on ", tokens.device());
  Require(dtype != DType::kF16 || options.window <= kLargestF16, kDense,
          "f16 cannot hold the scores of a window of ", options.window, "; ask for f32");
  Tensor out = tokens.EmptyLike({tokens.rows(), windows.steps, options.vocab}, dtype);
  internal::Dispatch(out, [&](auto& context) {
    WriteDenseTargets(context, windows, internal::TokenView(tokens, options),
                      out.Reshape({tokens.rows() * windows.steps, options.vocab}));
  });
  return out;
}

SparseTargets SparseTopTargets(const Tensor& tokens, const TopTargetOptions& options) {
  const internal::PaddedWindows windows = WindowsOf(kSparse, tokens, options);
  return Sparse(tokens.rows() * windows.steps, windows, tokens, options);
}

SparseTargets SparseTopTargets(const Segments& rows, const Jagged& tokens,
                               const TopTargetOptions& options) {
  RequireOptions(kSparse, options);
  Require(rows.defined(), kSparse, "rows is undefined");
  RequireTokens(kSparse, tokens.values(), 1);
  Require(tokens.values().device() == rows.device(), kSparse, "tokens is ", tokens.values(),
          ", but rows is on ", rows.device());
  Require(tokens.segments().sequences() == rows.sequences(), kSparse, "tokens has ",
          tokens.segments().sequences(), " sequences, but rows has ", rows.sequences());
  const internal::JaggedWindows windows = {SegmentsView(rows), SegmentsView(tokens.segments()),
                                           options.window};
  return Sparse(rows.rows(), windows, tokens.values(), options);
}

TopTargetEncoder::TopTargetEncoder(const TopTargetOptions& options) : options_(options) {
  RequireOptions("TopTargetEncoder", options);
}

}  // namespace reel
