// Plain matrix products: cuBLASLt on a GPU, and on the CPU oneDNN, or for small ones Reel's own
// kernels. Sums are f32 or better.
#pragma once

#include "reel/core/internal/kernel.h"
#include "reel/core/internal/signals.h"

namespace reel::internal {

// A matrix, or a batch of them as [batch, rows, cols].
struct Factor {
  Tensor matrix;
  bool transposed = false;

  bool batched() const { return matrix.rank() == 3; }
  // As it is stored.
  int64_t height() const { return batched() ? matrix.shape()[1] : matrix.rows(); }
  int64_t width() const { return batched() ? matrix.shape()[2] : matrix.cols(); }
  int64_t stride() const { return batched() ? width() : matrix.row_stride(); }

  int64_t rows() const { return transposed ? width() : height(); }
  int64_t cols() const { return transposed ? height() : width(); }
};

inline Shape ShapeOfProduct(const Factor& a, const Factor& b) {
  return a.batched() ? Shape{a.matrix.rows(), a.rows(), b.cols()} : Shape{a.rows(), b.cols()};
}

inline Factor Plain(const Tensor& matrix) { return {matrix, false}; }
inline Factor Transposed(const Tensor& matrix) { return {matrix, true}; }

// out = a b, plus either `bias` (a vector of out's dtype) or, with `add`, what out held. The
// factors share a dtype; out has that or f32. A batch has no bias.
struct Product {
  Factor a;
  Factor b;
  Tensor out;
  bool add = false;
  Tensor bias;
};

// On whichever device the tensors are. Any size may be zero.
void Gemm(const Product& product);

void Gemm(CpuContext& context, const Product& product);
void Gemm(CudaContext& context, const Product& product);
// Adds `addend`, if it is defined, in place of what out held. That works with a bias too.
void GemmOnto(CudaContext& context, const Product& product, const Tensor& addend);

// A block of a row-major matrix in host memory.
template <typename T>
struct HostBlock {
  // The part from an element on. A transposed block counts rows and columns as a product sees them.
  HostBlock From(int64_t row, int64_t col) const {
    return {data + (transposed ? col * stride + row : row * stride + col), stride, transposed};
  }

  T* data;
  int64_t stride;
  bool transposed = false;
};

struct GemmSize {
  int64_t rows;
  int64_t cols;
  int64_t depth;
};

// The product for CPU kernels that tile their work. Inside ParallelFor it stays on its thread.
void HostGemm(GemmSize size, HostBlock<const float> a, HostBlock<const float> b,
              HostBlock<float> out, bool add);
void HostGemm(GemmSize size, HostBlock<const double> a, HostBlock<const double> b,
              HostBlock<double> out, bool add);

// Has HostGemm use the context's threads, safe from signals, until the end of the scope.
class HostGemmThreads {
 public:
  explicit HostGemmThreads(const CpuContext& context);
  ~HostGemmThreads();
  HostGemmThreads(const HostGemmThreads&) = delete;
  HostGemmThreads& operator=(const HostGemmThreads&) = delete;

 private:
  SignalsHeld signals_;
  int outer_;
};

}  // namespace reel::internal
