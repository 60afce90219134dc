#include <array>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/embedding/embedding_kernels.h"

namespace reel::internal {
namespace {

template <typename T>
class LookupView {
 public:
  explicit LookupView(const Lookup& lookup)
      : table_(lookup.table), ids_(lookup.ids.data<int32_t>()) {}

  // Null if there is none.
  T* operator[](int64_t row) const {
    return ids_ != nullptr && ids_[row] >= 0 ? table_[ids_[row]] : nullptr;
  }

 private:
  Matrix<T> table_;
  const int32_t* ids_;
};

}  // namespace

void Gather(CpuContext& context, const LookupSum& sum, const Tensor& out) {
  WithFloatType(out.dtype(), [&]<typename T>() {
    const Matrix<const T> x(sum.x);
    const std::array lookups = {LookupView<const T>(sum.first), LookupView<const T>(sum.second)};
    const Matrix<T> to(out);
    ParallelFor(context, to.rows, to.cols, [&](int64_t row) {
      if (x.data != nullptr) {
        std::copy_n(x[row], to.cols, to[row]);
      } else {
        std::fill_n(to[row], to.cols, 0);
      }
      for (const LookupView<const T>& lookup : lookups) {
        if (const T* found = lookup[row])
          AddScaled(found, static_cast<T>(sum.scale), to.cols, to[row]);
      }
    });
  });
}

// Threads divide the columns, so each element receives its terms in the order of the rows.
void ScatterAdd(CpuContext& context, const Tensor& rows, double scale, const Lookup& target) {
  constexpr int64_t kStrip = 64;
  WithFloatType(rows.dtype(), [&]<typename T>() {
    const Matrix<const T> from(rows);
    const LookupView<T> to(target);
    ParallelFor(context, CeilDiv(from.cols, kStrip), from.rows * kStrip, [&](int64_t strip) {
      const int64_t col = strip * kStrip;
      const int64_t width = std::min(kStrip, from.cols - col);
      for (int64_t row = 0; row < from.rows; ++row) {
        if (T* found = to[row])
          AddScaled(from[row] + col, static_cast<T>(scale), width, found + col);
      }
    });
  });
}

void FindLastRows(CpuContext& context, const LastRowFinder& finder) {
  ParallelFor(context, finder.segments.sequences(), 1, finder);
}

}  // namespace reel::internal
