#include "reel/core/internal/cuda_check.h"
#include "reel/ops/internal/mma/tma.cuh"

namespace reel::internal {
namespace {

using EncodeMap = decltype(&cuTensorMapEncodeTiled);

// The runtime finds it in the driver, so that Reel need not link that.
EncodeMap FindEncoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned kFirstVersion = 12000;
  Check(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, kFirstVersion,
                                         cudaEnableDefault),
#else
  Check(cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault),
#endif
        "looking for the driver's tensor maps");
  Require(function != nullptr, "CUDA", "the driver has no tensor maps");
  return reinterpret_cast<EncodeMap>(function);
}

}  // namespace

TileMap::TileMap(const Panel& panel, int heads, int height) {
  static const EncodeMap encode = FindEncoder();
  const auto head_dim = static_cast<cuuint64_t>(panel.cols / heads);
  const cuuint64_t sizes[] = {head_dim, static_cast<cuuint64_t>(heads),
                              static_cast<cuuint64_t>(panel.rows)};
  const cuuint64_t strides[] = {head_dim * sizeof(BFloat16), panel.stride * sizeof(BFloat16)};
  const cuuint32_t box[] = {kSide, 1, static_cast<cuuint32_t>(height)};
  const cuuint32_t steps[] = {1, 1, 1};
  const CUresult status =
      encode(&map_, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, std::size(sizes), panel.data, sizes, strides,
             box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
             CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  Require(status == CUDA_SUCCESS, "CUDA", "making a tensor map failed with error ",
          static_cast<int>(status));
}

}  // namespace reel::internal
