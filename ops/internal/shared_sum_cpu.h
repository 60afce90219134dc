#pragma once

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/gemm.h"

namespace reel::internal {

// One for each thread. A lone thread takes two, which costs it little, and so gets the bits that
// two threads do.
inline int64_t SharesOfSum(const CpuContext& context, int64_t most) {
  return std::min<int64_t>(std::max(context.threads(), 2), most);
}

// A matrix that is a sum over a batch's rows, as a weight's gradient is. Each thread sums its share
// of the rows, which are in its own cache, into a matrix of its own.
template <typename T>
class SharedSum {
 public:
  // If `sum` is undefined, so is each share of it.
  SharedSum(const CpuContext& context, const Tensor& sum, int64_t most_shares)
      : context_(context),
        shares_(SharesOfSum(context, most_shares)),
        sum_(sum),
        memory_(sum.defined() ? sum.EmptyLike({shares_ - 1, sum.size()}, sum.dtype()) : Tensor()),
        others_(memory_) {}

  int64_t shares() const { return shares_; }

  // Where a share is to be written. The first is the sum itself.
  HostBlock<T> operator[](int64_t share) const {
    if (share == 0 || sum_.data == nullptr) return {sum_.data, sum_.stride};
    return {others_[share - 1], sum_.cols};
  }

  // Adds the others to the first, in order.
  void Finish() const {
    if (sum_.data == nullptr) return;
    ParallelFor(context_, sum_.rows, sum_.cols * (shares_ - 1), [&](int64_t row) {
      for (int64_t share = 1; share < shares_; ++share)
        AddScaled((*this)[share].From(row, 0).data, T{1}, sum_.cols, sum_[row]);
    });
  }

 private:
  const CpuContext& context_;
  int64_t shares_;
  Matrix<T> sum_;
  Tensor memory_;
  Matrix<T> others_;
};

}  // namespace reel::internal
