// A convolution whose kernels are a linear layer's outputs, and never leave the chip.
//
// A block is one team. It keeps the weights of 64 channels, and goes through tiles of 64 rows, of
// which it owns all but the width - 1 that it shares with a neighbour. For each tap it multiplies
// the layer's inputs by that tap's weights, and reads the rows of x that many places back. The
// gradients of the weights are left to WeightGradients. Bound by the instructions around the
// products.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/conv/conv_kernels.h"
#include "reel/ops/internal/mma/pipeline.cuh"
#include "reel/ops/internal/mma/product.cuh"

namespace reel::internal {
namespace {

constexpr int kMostLag = kMostGeneratedWidth - 1;

// `kDepth` tiles hold a row of the layer's inputs. Blocks along x take the channels.
template <int kDepth, bool kBackward>
struct Generator {
  static constexpr int kStages = kDepth == 1 && !kBackward ? 2 : 1;
  static constexpr int kResident = kDepth == 1 ? 3 : 2;

  struct Stage {
    Tile hidden[kDepth];
    // x from width - 1 rows before the others, and in the backward pass dy.
    Tile rows[kBackward ? 2 : 1];
  };

  struct Shared {
    float bias[kMostGeneratedWidth][kSide];
    // Of a stage's rows, and of kMostLag on either side.
    int32_t owners[kStages][kSide + 2 * kMostLag];
    alignas(kVectorBytes) Chunk zeros;
    Tile weights[kMostGeneratedWidth][kDepth];
    Stage stages[kStages];
  };

  explicit Generator(const GeneratedConvolution& conv, const Tensor& gradient = {})
      : x(conv.x.values()),
        hidden(conv.hidden),
        weight(conv.weight),
        dy(gradient),
        owners(conv.x.segments().owners().data<int32_t>()),
        bias(conv.bias.data<float>()),
        width(weight.rows / x.cols) {}

  template <typename Block>
  static void Launch(CudaContext& context, const Block& block) {
    const int64_t groups = CeilDiv(block.x.cols, kSide);
    const int64_t tiles = CeilDiv(block.x.rows, block.owned_rows());
    const int64_t turns =
        CeilDiv(tiles, std::max<int64_t>(kResident * context.multiprocessors() / groups, 1));
    ForEachBlock<kTeamThreads, kResident>(
        context, {groups, CeilDiv(tiles, turns), kTeamThreads, sizeof(Shared)}, block);
  }

  __host__ __device__ int owned_rows() const { return kSide - (width - 1); }
  __device__ static int channel() { return static_cast<int>(blockIdx.x) * kSide; }

  // A tile's own rows of a panel, from `col` on.
  __device__ Panel Owned(const Panel& panel, int first, int col) const {
    Panel owned = panel.From(first, col);
    owned.rows = std::min(owned.rows, owned_rows());
    return owned;
  }

  // Calls `compute(first row, stage, is_near)` for each of the block's tiles. `is_near(distance)`
  // says whether the row that the thread names has one so far on in its sequence.
  template <typename Compute>
  __device__ void ForEachTile(Shared& shared, const Compute& compute) const {
    const auto first_of = [&](int step) {
      return static_cast<int>(blockIdx.y + step * gridDim.y) * owned_rows();
    };
    StartLoadWeights(shared);
    auto pipeline = StartPipeline<kStages>([&](int step, int stage) {
      if (first_of(step) < x.rows) StartLoad(shared, stage, first_of(step));
    });
    for (int step = 0; first_of(step) < x.rows; ++step, pipeline.Release()) {
      const int stage = pipeline.Await();
      if (kStages == 1) Tile::Prefetch(x.From(first_of(step + 1), channel()));
      const int32_t* mine = shared.owners[stage] + kMostLag + Tile::OperandRow();
      const int row = first_of(step) + Tile::OperandRow();
      compute(first_of(step), shared.stages[stage], [&, owner = *mine](int distance) {
        const bool is_row = static_cast<unsigned>(row + distance) < static_cast<unsigned>(x.rows);
        return mine[distance] == owner && owner >= 0 && is_row;
      });
    }
  }

  __device__ void StartLoadWeights(Shared& shared) const {
    if (threadIdx.x == 0) shared.zeros = {};
    for (int tap = 0; tap < width; ++tap) {
      StartLoadTiles<kTeamThreads>(shared.weights[tap],
                                   {weight.At(channel() * width + tap, 0), weight.stride * width,
                                    x.cols - channel(), weight.cols});
    }
    const auto col = static_cast<int>(threadIdx.x % kSide);
    for (auto tap = static_cast<int>(threadIdx.x / kSide); tap < width;
         tap += kTeamThreads / kSide) {
      StartCopyOf(shared.bias[tap][col], bias + (channel() + col) * width + tap,
                  channel() + col < x.cols);
    }
  }

  __device__ void StartLoad(Shared& shared, int index, int first) const {
    Stage& stage = shared.stages[index];
    StartLoadTiles<kTeamThreads>(stage.hidden, hidden.From(first));
    // What would lie before the first row of all is masked, as before any sequence.
    const int missing = std::max(width - 1 - first, 0);
    stage.rows[0].template StartLoad<kTeamThreads>(
        x.From(first - (width - 1) + missing, channel()),
        [&](int row) { return std::max(row - missing, 0); });
    if constexpr (kBackward)
      stage.rows[1].template StartLoad<kTeamThreads>(dy.From(first, channel()));
    if (const auto at = static_cast<int>(threadIdx.x); at < kSide + 2 * kMostLag)
      StartCopyOf(shared.owners[index][at],
                  owners + std::clamp(first - kMostLag + at, 0, x.rows - 1));
  }

  __device__ static void AddBias(const Shared& shared, int tap, Fragment& kernels) {
    kernels.ForEach([&](float& kernel, int, int col) { kernel += shared.bias[tap][col]; });
  }

  Panel x, hidden, weight, dy;
  const int32_t* owners;
  const float* bias;
  int width;
};

template <int kDepth>
struct ConvForwardBlock : Generator<kDepth, false> {
  __device__ void operator()() const {
    auto& shared = DynamicShared<typename ConvForwardBlock::Shared>();
    this->ForEachTile(shared, [&](int first, auto& stage, const auto& is_near) {
      Fragment sums = {};
      for (int tap = 0; tap < this->width; ++tap) {
        Fragment kernels;
        BeginProducts();
        StartScores(kernels, stage.hidden, shared.weights[tap]);
        const Operand inputs =
            stage.rows[0].AsOperand(tap, is_near(tap + 1 - this->width), &shared.zeros);
        FinishProducts(kernels);
        this->AddBias(shared, tap, kernels);
        // Rounded as stored kernels are, so that a pass with a cache gives the same bits.
        sums.AddProducts(inputs, Fragment::Of(kernels.Rounded()));
      }
      __syncthreads();
      stage.rows[0].StoreVia(sums.Rounded(), this->Owned(out, first, this->channel()));
    });
  }

  Panel out;
};

// The blocks of all channels leave their parts of dhidden side by side.
template <int kDepth>
struct ConvBackwardBlock : Generator<kDepth, true> {
  __device__ void operator()() const {
    auto& shared = DynamicShared<typename ConvBackwardBlock::Shared>();
    this->ForEachTile(shared, [&](int first, auto& stage, const auto& is_near) {
      auto& [xs, dys] = stage.rows;
      Fragment sums = {};
      Fragment hidden_sums[kDepth] = {};
      for (int tap = 0; tap < this->width; ++tap) {
        const int lag = this->width - 1 - tap;
        Operand dtap = xs.AsOperand(tap, is_near(-lag), &shared.zeros) * dys.AsOperand();
        Operand inputs[kDepth];
#pragma unroll
        for (int i = 0; i < kDepth; ++i) inputs[i] = stage.hidden[i].AsOperand(lag);
        Fragment kernels;
        BeginProducts(hidden_sums, dtap, inputs);
        StartScores(kernels, inputs, shared.weights[tap]);
        StartWeightedSums(hidden_sums, dtap, shared.weights[tap]);
        FinishProducts(hidden_sums, kernels);
        this->AddBias(shared, tap, kernels);
        sums.AddProducts(dys.AsOperand(lag, is_near(lag), &shared.zeros), kernels);
      }
      __syncthreads();
      xs.StoreVia(sums.Rounded(), this->Owned(dx, first, this->channel()));
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        Panel part =
            this->Owned(parts, first, static_cast<int>(blockIdx.x) * this->hidden.cols + i * kSide);
        part.cols = this->hidden.cols - i * kSide;
        stage.hidden[i].StoreVia(hidden_sums[i].Rounded(), part);
      }
    });
  }

  Panel dx, parts;
};

void AddParts(CudaContext& context, const Tensor& side_by_side, const Gradient::Sloped& total) {
  const Panel parts(side_by_side);
  const Panel sum(total.tensor);
  const Panel slopes(total.slopes);
  ForEachPack(context, Extent(total.tensor), [=] __device__(int64_t row, int64_t col) {
    const auto at = [&](const Panel& panel) {
      return panel.At(static_cast<int>(row), static_cast<int>(col));
    };
    const Chunk factors =
        slopes ? Chunk::Load(at(slopes)) : Chunk::Generate([](int) { return 1.0F; });
    Pack pack = {};
    ForEachLoaded<4>(
        0, parts.cols / sum.cols,
        [&](int part) { return Chunk::Load(at(parts) + part * sum.cols); },
        [&](int, const Chunk& part) { pack += Pack::Of(part); });
    (pack * Pack::Of(factors)).As<BFloat16>().Store(at(sum), Reuse::kLikely);
  });
}

// Calls `body.operator()<depth>()`.
template <typename Body>
void WithDepth(const GeneratedConvolution& conv, const Body& body) {
  static_assert(kMostGeneratorInputs == 2 * kSide);
  conv.hidden.cols() <= kSide ? body.template operator()<1>() : body.template operator()<2>();
}

}  // namespace

void Convolve(CudaContext& context, const GeneratedConvolution& conv, const Tensor& out) {
  WithDepth(conv, [&]<int kDepth>() {
    using Pass = Generator<kDepth, false>;
    Pass::Launch(context, ConvForwardBlock<kDepth>{Pass(conv), Panel(out)});
  });
}

void ConvolveBackward(CudaContext& context, const GeneratedConvolution& conv, const Tensor& dy,
                      const Tensor& dx, const Gradient::Sloped& dhidden) {
  const Tensor parts =
      dy.EmptyLike({dy.rows(), CeilDiv(dy.cols(), kSide) * conv.hidden.cols()}, dy.dtype());
  WithDepth(conv, [&]<int kDepth>() {
    using Pass = Generator<kDepth, true>;
    Pass::Launch(context, ConvBackwardBlock<kDepth>{Pass(conv, dy), Panel(dx), Panel(parts)});
  });
  AddParts(context, parts, dhidden);
}

}  // namespace reel::internal
