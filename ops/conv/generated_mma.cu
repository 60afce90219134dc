// A convolution whose kernels are a linear layer's outputs, and never leave the chip.
//
// A block is one team. It holds 64 rows of 64 channels, of which it owns all but the width - 1 that
// it shares with a neighbour. For each tap it multiplies the layer's inputs by that tap's weights,
// and reads the rows of x that many places back. Bound by latency, and in the backward pass by
// writing the kernels' gradient, from which the layer's own is summed later.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/conv/conv_kernels.h"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {
namespace {

constexpr int kConvResident = 3;

struct ConvShared {
  float bias[kSide * kMostGeneratedWidth];
  Tile hidden;
  // From width - 1 rows before the others.
  Tile x;
  Tile weights[kMostGeneratedWidth];
  // The forward pass leaves these out. Results pass through the second on their way out.
  Tile dy;
  Tile outgoing;
};

struct Generator {
  explicit Generator(const GeneratedConvolution& conv)
      : segments(conv.x.segments()),
        x(conv.x.values()),
        hidden(conv.hidden),
        weight(conv.weight),
        bias(conv.bias.data<float>()),
        width(weight.rows / x.cols) {}

  __host__ __device__ int owned_rows() const { return kSide - (width - 1); }
  __device__ int first_row() const { return static_cast<int>(blockIdx.x) * owned_rows(); }

  // The block's own rows of a panel, from `col` on.
  __device__ Panel Owned(const Panel& panel, int col) const {
    Panel owned = panel.From(first_row(), col);
    owned.rows = std::min(owned.rows, owned_rows());
    return owned;
  }

  // How many rows of their sequence a thread's two have up to and including them, and from them on.
  struct Reach {
    int2 back;
    int2 ahead;
  };

  __device__ Reach FindReach() const {
    const int rows[] = {first_row() + Fragment::Row(0), first_row() + Fragment::Row(1)};
    const auto sequences = segments.SequencesOf(x.rows, rows);
    const auto back = [&](int half) {
      return sequences[half].size() > 0 ? static_cast<int>(rows[half] + 1 - sequences[half].begin)
                                        : 0;
    };
    const auto ahead = [&](int half) { return static_cast<int>(sequences[half].end - rows[half]); };
    return {{back(0), back(1)}, {ahead(0), ahead(1)}};
  }

  __device__ void StartLoad(ConvShared& shared, int channel) const {
    // What would lie before the first row of all is masked, as before any sequence.
    const int first = first_row() - (width - 1);
    const int missing = std::max(-first, 0);
    shared.x.StartLoad<kTeamThreads>(x.From(first + missing, channel),
                                     [&](int row) { return std::max(row - missing, 0); });
    for (int tap = 0; tap < width; ++tap) {
      shared.weights[tap].StartLoad<kTeamThreads>({weight.At(channel * width + tap, 0),
                                                   weight.stride * width, x.cols - channel,
                                                   weight.cols});
    }
    StartLoadFloats(shared.bias, bias, channel * width, kSide * width, weight.rows);
    CommitLoads();
  }

  __device__ void AddBias(const ConvShared& shared, int tap, Fragment& kernels) const {
    kernels.ForEach([&](float& kernel, int, int col) { kernel += shared.bias[col * width + tap]; });
  }

  SegmentsView segments;
  Panel x, hidden, weight;
  const float* bias;
  int width;
};

// The rows of `tile` from `below` on. Those that lie `lag` or more from their own, and so beyond
// the `reach` of their sequence, are zero.
__device__ Operand Shifted(const Tile& tile, int below, int lag, int2 reach) {
  Operand rows = tile.AsOperand(below);
  rows.KeepRows({lag < reach.x, lag < reach.y});
  return rows;
}

// Blocks along y take the channels.
struct ConvForwardBlock : Generator {
  __device__ void operator()() const {
    auto& shared = DynamicShared<ConvShared>();
    const int channel = static_cast<int>(blockIdx.y) * kSide;
    shared.hidden.StartLoad<kTeamThreads>(hidden.From(first_row()));
    StartLoad(shared, channel);
    const int2 back = FindReach().back;
    AwaitLoads<kTeamThreads>();

    Fragment sums = {};
    for (int tap = 0; tap < width; ++tap) {
      Fragment kernels;
      BeginProducts();
      StartProduct<kTransposed>(kernels, shared.hidden, shared.weights[tap], false);
      const Operand inputs = Shifted(shared.x, tap, width - 1 - tap, back);
      FinishProducts(kernels);
      AddBias(shared, tap, kernels);
      // Rounded as stored kernels are, so that a pass with a cache gives the same bits.
      sums.AddProducts(inputs, Fragment::Of(kernels.Rounded()));
    }
    __syncthreads();
    shared.hidden.StoreVia(sums.Rounded(), Owned(out, channel));
  }

  Panel out;
};

struct ConvBackwardBlock : Generator {
  __device__ void operator()() const {
    auto& shared = DynamicShared<ConvShared>();
    const auto start_load = [&](int channel) {
      shared.dy.StartLoad<kTeamThreads>(dy.From(first_row(), channel));
      StartLoad(shared, channel);
    };
    shared.hidden.StartLoad<kTeamThreads>(hidden.From(first_row()));
    start_load(0);
    const auto [back, ahead] = FindReach();

    Fragment hidden_sums = {};
    for (int channel = 0; channel < x.cols; channel += kSide) {
      AwaitLoads<kTeamThreads>();
      Fragment sums = {};
      for (int tap = 0; tap < width; ++tap) {
        const int lag = width - 1 - tap;
        Operand dtap = Shifted(shared.x, tap, lag, back) * shared.dy.AsOperand();
        Panel target = Owned(dkernels, tap * x.cols + channel);
        target.cols = x.cols - channel;
        shared.outgoing.StoreVia(dtap, target, Reuse::kNone);
        Operand inputs = shared.hidden.AsOperand(lag);
        Fragment kernels;
        BeginProducts(hidden_sums, dtap, inputs);
        StartProduct<kAsStored>(hidden_sums, dtap, shared.weights[tap]);
        StartProduct<kTransposed>(kernels, inputs, shared.weights[tap], false);
        FinishProducts(hidden_sums, kernels);
        AddBias(shared, tap, kernels);
        sums.AddProducts(Shifted(shared.dy, lag, lag, ahead), kernels);
      }
      __syncthreads();
      if (channel + kSide < x.cols) start_load(channel + kSide);
      shared.outgoing.StoreVia(sums.Rounded(), Owned(dx, channel));
    }
    shared.outgoing.StoreVia(hidden_sums.Rounded(), Owned(dhidden, 0));
  }

  Panel dy, dx, dhidden, dkernels;
};

}  // namespace

void Convolve(CudaContext& context, const GeneratedConvolution& conv, const Tensor& out) {
  const Generator generator(conv);
  ForEachBlock<kTeamThreads, kConvResident + 1>(
      context,
      {CeilDiv(out.rows(), generator.owned_rows()), CeilDiv(out.cols(), kSide), kTeamThreads,
       offsetof(ConvShared, dy)},
      ConvForwardBlock{generator, Panel(out)});
}

void ConvolveBackward(CudaContext& context, const GeneratedConvolution& conv,
                      const ConvGradients& gradients, const Tensor& dhidden) {
  const Generator generator(conv);
  ForEachBlock<kTeamThreads, kConvResident>(
      context,
      {CeilDiv(dhidden.rows(), generator.owned_rows()), 1, kTeamThreads, sizeof(ConvShared)},
      ConvBackwardBlock{generator, Panel(gradients.dy), Panel(gradients.dx), Panel(dhidden),
                        Panel(gradients.dkernels)});
}

}  // namespace reel::internal
