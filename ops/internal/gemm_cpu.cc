#include <algorithm>
#include <vector>

#include <omp.h>
#include <oneapi/dnnl/dnnl.h>

#include "reel/core/error.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/few_rows_cpu.h"
#include "reel/ops/internal/gemm.h"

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

}  // namespace

void HostGemm(GemmSize size, HostBlock<const float> a, HostBlock<const float> b,
              HostBlock<float> out, bool add) {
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
  if (!product.a.batched() && TryFewRows(context, product)) return;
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
