// Sparse token-order targets. A row has a thread for each of its entries. They read its window
// together, and list each token where it first occurs. Bound by latency.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/top_targets/top_targets_kernels.h"

namespace reel::internal {
namespace {

static_assert(kMostTopTargets <= kWarpSize);

template <typename Windows>
struct SparseRow : SparseWriter<Windows> {
  struct Entry {
    int32_t id;
    int distance;
  };

  __device__ void operator()(int64_t row, RowLanes lanes) const {
    __shared__ Entry lists[kBlockThreads];
    Entry* list = lists + threadIdx.y * blockDim.x;
    const auto& [windows, tokens, ids, weights] = static_cast<const SparseWriter<Windows>&>(*this);
    const RowRange window = windows(row);
    const auto lane = static_cast<int>(threadIdx.x);

    int count = 0;
    for (int first = 0; first < window.size() && count < ids.cols; first += blockDim.x) {
      const int distance = first + lane;
      const int64_t token = distance < window.size() ? tokens[window.begin + distance] : -1;
      const int32_t id = tokens.IsValid(token) ? static_cast<int32_t>(token) : -1;
      bool fresh = (__match_any_sync(lanes.mask(), id) & lanes.earlier()) == 0 && id >= 0;
      for (int i = 0; i < count; ++i) fresh &= list[i].id != id;
      const unsigned found = __ballot_sync(lanes.mask(), fresh ? 1 : 0) & lanes.mask();
      const int place = count + __popc(found & lanes.earlier());
      if (fresh && place < ids.cols) list[place] = {id, distance};
      count += __popc(found);
      __syncwarp(lanes.mask());
    }

    const bool used = lane < count && lane < ids.cols;
    const float weight =
        used ? expf(static_cast<float>(list[0].distance - list[lane].distance)) : 0;
    const float total = RowLanes::SumInStep(weight);
    if (lane >= ids.cols) return;
    ids[row][lane] = used ? list[lane].id : -1;
    weights[row][lane] = used ? weight / total : 0;
  }
};

}  // namespace

template <typename Windows>
void WriteSparseTargets(CudaContext& context, const SparseWriter<Windows>& writer) {
  // Rows that share a warp vote in turn, so even one with a single entry gets several threads.
  constexpr int64_t kLeastLanes = 8;
  ForEachRowWith(context, writer.ids.rows, std::max(writer.ids.cols, kLeastLanes),
                 SparseRow<Windows>{writer});
}

template void WriteSparseTargets(CudaContext&, const SparseWriter<PaddedWindows>&);
template void WriteSparseTargets(CudaContext&, const SparseWriter<JaggedWindows>&);

}  // namespace reel::internal
