#pragma once

#include "reel/core/internal/kernel.h"

namespace reel::internal {

// One value for each row of `x`, in a contiguous tensor.
void SumEachRow(CpuContext& context, const Tensor& x, const Tensor& sums);
void SumEachRow(CudaContext& context, const Tensor& x, const Tensor& sums);
// As many for each row as `ids` has columns.
void FindLargest(CpuContext& context, const Tensor& x, const Tensor& ids);
void FindLargest(CudaContext& context, const Tensor& x, const Tensor& ids);

// An element of a row, in the order that ArgMax gives them.
template <typename T>
struct Contender {
  REEL_HOST_DEVICE Contender Versus(const Contender& other) const {
    const bool ties = value == other.value || (std::isnan(value) && std::isnan(other.value));
    const bool wins = ties ? col < other.col : std::isnan(value) || value > other.value;
    return wins ? *this : other;
  }

  // This, if it comes after `taken`, and else one that beats none.
  REEL_HOST_DEVICE Contender After(const Contender& taken) const {
    return col != taken.col && taken.Versus(*this).col == taken.col ? *this : Contender();
  }

  T value = -kInfinity<T>;
  int32_t col = std::numeric_limits<int32_t>::max();
};

struct SoftmaxPass {
  bool log;
  Tensor x;
  Tensor out;
  // If defined, `out` is the gradient of x instead.
  Tensor dy;
};

void RunSoftmax(CpuContext& context, const SoftmaxPass& pass);
void RunSoftmax(CudaContext& context, const SoftmaxPass& pass);

}  // namespace reel::internal
