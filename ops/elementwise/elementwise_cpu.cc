#include <array>
#include <utility>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/elementwise/elementwise_kernels.h"

namespace reel::internal {
namespace {

template <typename F, typename... Pointers>
void MapRun(F formula, int64_t count, Pointers... operands) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) formula(operands[i]...);
}

template <typename T, typename F, size_t... kIndex>
void MapAs(CpuContext& context, const F& formula, std::span<const Tensor> operands,
           std::index_sequence<kIndex...> /*operand_indices*/) {
  const std::array matrices = {Matrix<T>(operands[kIndex])...};
  ForEachRun(context, matrices.back(), [&](int64_t row, int64_t begin, int64_t end) {
    MapRun(formula, end - begin, matrices[kIndex][row] + begin...);
  });
}

}  // namespace

void Map(CpuContext& context, const Formula& formula, std::span<const Tensor> operands) {
  WithPass(formula, operands.size(), [&](const auto& chosen, auto indices) {
    WithFloatType(operands[0].dtype(),
                  [&]<typename T>() { MapAs<T>(context, chosen, operands, indices); });
  });
}

}  // namespace reel::internal
