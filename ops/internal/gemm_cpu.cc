#include <algorithm>
#include <vector>

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "reel/core/error.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/few_rows_cpu.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/shared_sum_cpu.h"
#include "reel/ops/internal/small_gemm_cpu.h"

namespace reel::internal {
namespace {

template <typename T>
HostBlock<const T> BlockOf(const Factor& factor) {
  return {factor.matrix.data<T>(), factor.stride(), factor.transposed};
}

template <typename T>
void MultiplyEach(CpuContext& context, const Product& product) {
  const GemmSize size = {product.a.rows(), product.b.cols(), product.a.cols()};
  const Matrix<T> out(product.out);
  // Here, where the tape sees what is read.
  const HostBlock<const T> a = BlockOf<T>(product.a);
  const HostBlock<const T> b = BlockOf<T>(product.b);
  ParallelFor(context, out.rows, out.cols * size.depth, [&](int64_t i) {
    HostGemm(size, {a.data + i * product.a.matrix.row_stride(), a.stride, a.transposed},
             {b.data + i * product.b.matrix.row_stride(), b.stride, b.transposed},
             HostBlock<T>{out[i], size.cols}, product.add);
  });
}

// For ParallelFor: a vector of products takes about as long as one element of a pass.
int64_t CostOf(GemmSize size) { return size.rows * size.cols * size.depth / 16; }

// Threads divide the rows of the result, or its columns if there are too few of those.
void DivideResult(CpuContext& context, const SmallProduct& product) {
  constexpr int64_t kStep = 16;
  constexpr int64_t kEnoughRows = 64;
  // So that a part's rows of the left factor stay in the cache from one panel to the next.
  constexpr int64_t kMostRows = 768;
  const int64_t rows = product.size.rows;
  const int64_t cols = product.size.cols;
  const bool by_rows = rows >= std::min(cols, kEnoughRows * context.threads());
  const int64_t length = by_rows ? rows : cols;
  const int64_t steps = CeilDiv(length, kStep);
  const int64_t parts = std::min(steps, RoundUp(CeilDiv(rows, kMostRows), context.threads()));
  ParallelFor(context, parts, CostOf(product.size) / parts, [&](int64_t part) {
    const auto [begin, end] = EvenPart(steps, parts, part);
    const RowRange own = {begin * kStep, std::min(end * kStep, length)};
    SmallGemm(by_rows ? product.Part(own, {0, cols}) : product.Part({0, rows}, own));
  });
}

void DivideDepth(CpuContext& context, const SmallProduct& product, const SharedSum<float>& sum) {
  ParallelFor(context, sum.shares(), CostOf(product.size) / sum.shares(), [&](int64_t share) {
    SmallProduct part = product.Terms(EvenPart(product.size.depth, sum.shares(), share));
    part.out = sum[share];
    if (share > 0) part.start = {};
    SmallGemm(part);
  });
  sum.Finish();
}

bool TrySmallGemm(CpuContext& context, const Product& product) {
  const GemmSize size = {product.a.rows(), product.b.cols(), product.a.cols()};
  if (product.out.dtype() != DType::kF32 || !SuitsSmallGemm(size)) return false;
  const Matrix<float> out(product.out);
  const Matrix<const float> start(product.add ? product.out : product.bias);
  const SmallProduct small = {.size = size,
                              .a = BlockOf<float>(product.a),
                              .b = BlockOf<float>(product.b),
                              .out = {out.data, out.stride},
                              .start = {start.data, start.stride}};
  // A weight's gradient is far smaller than its factors, so it is what passes between the threads.
  constexpr int64_t kLeastDepthOfShare = 64;
  if (product.a.transposed &&
      size.depth >= 4 * std::max({size.rows, size.cols, kLeastDepthOfShare})) {
    DivideDepth(context, small, {context, product.out, size.depth / kLeastDepthOfShare});
  } else {
    DivideResult(context, small);
  }
  return true;
}

}  // namespace

void HostGemm(GemmSize size, HostBlock<const float> a, HostBlock<const float> b,
              HostBlock<float> out, bool add) {
  if (SuitsSmallGemm(size)) {
    SmallGemm({size, a, b, out, {add ? out.data : nullptr, out.stride}});
    return;
  }
  const dnnl_status_t status = dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N',
                                          size.rows, size.cols, size.depth, 1, a.data, a.stride,
                                          b.data, b.stride, add ? 1 : 0, out.data, out.stride);
  Require(status == dnnl_success, "oneDNN", "a matrix product failed with status ", status);
}

// oneDNN has no f64 product. Only checks need one, so it does no more than read b along its rows.
void HostGemm(GemmSize size, HostBlock<const double> a, HostBlock<const double> b,
              HostBlock<double> out, bool add) {
  std::vector<double> left(size.depth);
  for (int64_t row = 0; row < size.rows; ++row) {
    for (int64_t i = 0; i < size.depth; ++i)
      left[i] = a.data[a.transposed ? i * a.stride + row : row * a.stride + i];
    double* sums = out.data + row * out.stride;
    if (!add) std::fill_n(sums, size.cols, 0);
    if (b.transposed) {
      for (int64_t col = 0; col < size.cols; ++col)
        sums[col] += Dot(left.data(), b.data + col * b.stride, size.depth);
    } else {
      for (int64_t i = 0; i < size.depth; ++i)
        AddScaled(b.data + i * b.stride, left[i], size.cols, sums);
    }
  }
}

HostGemmThreads::HostGemmThreads(const CpuContext& context) : outer_(omp_get_max_threads()) {
  omp_set_num_threads(context.threads());
}

HostGemmThreads::~HostGemmThreads() { omp_set_num_threads(outer_); }

void Gemm(CpuContext& context, const Product& product) {
  if (!product.a.batched() && (TryFewRows(context, product) || TrySmallGemm(context, product)))
    return;
  const HostGemmThreads threads(context);
  WithFloatType(product.out.dtype(), [&]<typename T>() {
    if (product.a.batched()) return MultiplyEach<T>(context, product);
    const Matrix<T> out(product.out);
    const T* bias = product.bias.data<T>();
    if (bias != nullptr) {
      ParallelFor(context, out.rows, out.cols,
                  [&](int64_t row) { std::copy_n(bias, out.cols, out[row]); });
    }
    HostGemm({out.rows, out.cols, product.a.cols()}, BlockOf<T>(product.a), BlockOf<T>(product.b),
             {out.data, out.stride}, product.add || bias != nullptr);
  });
}

}  // namespace reel::internal
