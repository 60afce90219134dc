// A thread maps one pack. Bound by memory.
#include <utility>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/elementwise/elementwise_kernels.h"

namespace reel::internal {
namespace {

template <typename F, size_t... kIndex>
struct MapPack {
  // The backward pass reads dy too.
  static constexpr size_t kRead = F::kInputs + (sizeof...(kIndex) > F::kForwardOperands ? 1 : 0);

  __device__ void operator()(int64_t row, int64_t col) const {
    Pack packs[] = {(kIndex < kRead ? operands[kIndex].Load(row, col) : Pack())...};
#pragma unroll
    for (int i = 0; i < Pack::kSize; ++i) formula(packs[kIndex][i]...);
#pragma unroll
    for (size_t output = kRead; output < sizeof...(kIndex); ++output) {
      operands[output].Store(row, col, packs[output]);
    }
  }

  F formula;
  FloatMatrix operands[sizeof...(kIndex)];
};

}  // namespace

void Map(CudaContext& context, const Formula& formula, std::span<const Tensor> operands) {
  WithPass(formula, operands.size(),
           [&]<typename F, size_t... kIndex>(const F& chosen, std::index_sequence<kIndex...>) {
             ForEachPack(context, Extent(operands.back()),
                         MapPack<F, kIndex...>{chosen, {FloatMatrix(operands[kIndex])...}});
           });
}

}  // namespace reel::internal
