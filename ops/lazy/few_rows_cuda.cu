// A fused layer's forward pass for the row or few of an event's step. Sixteen threads take one
// output, a pack of its inputs each, and prepare those for themselves. Bound by the latency of one
// round of loads.
#include "reel/ops/lazy/narrow.cuh"

namespace reel::internal {
namespace {

constexpr int kLanes = kStripCols / Pack::kSize;
constexpr int kOutputs = 8;

struct FewRowsBlock : LayerPanels {
  struct Loaded {
    Chunk x, factor, weight;
  };

  __device__ void operator()() const {
    const auto row = static_cast<int>(blockIdx.y);
    const auto output = static_cast<int>(blockIdx.x * kOutputs + threadIdx.y);
    const float shift = bias != nullptr ? bias[output] : 0;
    const BFloat16 skipped = residual ? *residual.At(row, output) : BFloat16{};
    float sum = 0;
    ForEachLoaded<2>(
        0, static_cast<int>(CeilDiv(x.cols, kStripCols)),
        [&](int strip) {
          const int col = std::min(ColumnIn(strip), x.cols - Pack::kSize);
          return Loaded{Chunk::Load(x.At(row, col)),
                        Chunk::Load((factor ? factor : x).At(row, col)),
                        Chunk::Load(weight.At(output, col))};
        },
        [&](int strip, const Loaded& loaded) {
          const bool inside = ColumnIn(strip) < x.cols;
          const float product = Prepare(loaded, inside).Dot(Pack::Of(loaded.weight));
          sum += inside ? product : 0;
        });
    sum = LaneReduce(sum, Plus(), kLanes) + shift;
    if (silu_after) sum = SiluValue(sum);
    if (threadIdx.x == 0)
      out.At(row, output)->bits =
          static_cast<uint16_t>(NarrowPair<BFloat16>(sum + Widen(skipped), 0));
  }

  __device__ static int ColumnIn(int strip) {
    return strip * kStripCols + static_cast<int>(threadIdx.x) * Pack::kSize;
  }

  // Rounded, as for the tensor cores.
  __device__ Pack Prepare(const Loaded& loaded, bool inside) const {
    Pack values = Pack::Of(loaded.x);
    if (norm) {
      const auto mean_of = [&](float part) {
        return LaneReduce(inside ? part : 0, Plus(), kLanes) / static_cast<float>(x.cols);
      };
      const float mean = mean_of(values.Sum());
      values = Pack::Generate([&](int i) { return values[i] - mean; });
      values = values * rsqrtf(mean_of(values.Dot(values)) + epsilon);
    }
    if (silu) values = Pack::Generate([&](int i) { return SiluValue(values[i]); });
    if (factor) values = values * Pack::Of(loaded.factor);
    return Pack::Of(values.As<BFloat16>());
  }

  Panel residual, out;
};

static_assert(kOutputs == Panel::kChunkCols, "blocks are whole, since widths are");

}  // namespace

void ApplyToFewRows(CudaContext& context, const FusedLayer& layer, const Tensor& out) {
  ForEachBlock(context, {out.cols() / kOutputs, out.rows(), {kLanes, kOutputs}},
               FewRowsBlock{LayerPanels(layer), Panel(layer.residual), Panel(out)});
}

}  // namespace reel::internal
