// The gradients of the weights and biases of several layers, in one launch.
//
// Each layer's weights are cut into squares of 128 x 128, and its rows into as many parts as fill
// the GPU. A block sums one part of one square, and a second launch adds the parts in order. Bound
// by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/product.cuh"
#include "reel/ops/internal/weight_gradients.h"

namespace reel::internal {
namespace {

constexpr int kTiles = 2;
constexpr int kSquare = kTiles * kSide;
constexpr int kThreads = kTiles * kTeamThreads;
constexpr int kResident = 2;
constexpr int kStages = 3;
// A square, and below it the bias's gradient.
constexpr int kPartSize = (kSquare + 1) * kSquare;

struct Layer {
  Panel dsums, inputs;
  float* dweight = nullptr;
  float* dbias = nullptr;
  int dweight_stride = 0;
  int dbias_stride = 0;
  int end_square = 0;
};

// Blocks along x take the squares.
struct Squares {
  struct Square {
    __device__ bool has_bias() const { return layer.dbias != nullptr && input == 0; }

    const Layer& layer;
    int output;
    int input;
  };

  __device__ Square Mine() const {
    const auto square = static_cast<int>(blockIdx.x);
    int index = 0;
    while (square >= layers[index].end_square) ++index;
    const int place = layers[index].end_square - 1 - square;
    const auto across = static_cast<int>(CeilDiv(layers[index].inputs.cols, kSquare));
    return {layers[index], place / across * kSquare, place % across * kSquare};
  }

  __device__ float* Part(int part) const {
    return sums + (int64_t{blockIdx.x} * parts + part) * kPartSize;
  }

  Layer layers[WeightGradients::kMostAtOnce];
  int parts = 0;
  float* sums = nullptr;
};

struct PartSummer : Squares {
  struct Shared {
    Tile dsums[kStages][kTiles];
    Tile inputs[kStages][kTiles];
  };

  __device__ void operator()() const {
    auto& shared = DynamicShared<Shared>();
    const Square square = Mine();
    const Panel dsums = square.layer.dsums.From(0, square.output);
    const Panel inputs = square.layer.inputs.From(0, square.input);
    const int64_t tiles = CeilDiv(dsums.rows, kSide);
    const auto begin = static_cast<int>(tiles * blockIdx.y / parts);
    const auto end = static_cast<int>(tiles * (blockIdx.y + 1) / parts);
    const int team = Team();
    const auto start = [&](int tile) {
      if (tile < end) {
        StartLoadTiles<kThreads>(shared.dsums[tile % kStages], dsums.From(tile * kSide));
        StartLoadTiles<kThreads>(shared.inputs[tile % kStages], inputs.From(tile * kSide));
      }
      CommitLoads();
    };

    Fragment products[kTiles] = {};
    float bias[2] = {};
    for (int ahead = 0; ahead < kStages - 1; ++ahead) start(begin + ahead);
    for (int tile = begin; tile < end; ++tile) {
      AwaitLoads<kThreads, kStages - 2>();
      start(tile + kStages - 1);
      Operand outputs = shared.dsums[tile % kStages][team].TransposedAsOperand();
      if (square.has_bias()) outputs.AddRowsTo(bias);
      BeginProducts(products, outputs);
      StartWeightedSums(products, outputs, shared.inputs[tile % kStages]);
      FinishProducts(products);
    }

    float* part = Part(static_cast<int>(blockIdx.y));
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      products[i].Store(part + (team * kSquare + i) * kSide, kSquare);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      part[kSquare * kSquare + team * kSide + Fragment::Row(half)] = RowReduce(bias[half], Plus());
    }
  }
};

struct PartAdder : Squares {
  static constexpr int kCols = 4;
  using Sums = Vector<float, kCols>;

  __device__ void operator()() const {
    const Square square = Mine();
    const Layer& layer = square.layer;
    const auto at = static_cast<int>(blockIdx.y * blockDim.x + threadIdx.x) * kCols;
    const int row = at / kSquare;
    const int col = at % kSquare;
    const bool is_weight = row < kSquare && square.output + row < layer.dsums.cols &&
                           square.input + col < layer.inputs.cols;
    const bool is_bias =
        row == kSquare && square.has_bias() && square.output + col < layer.dsums.cols;
    if (!is_weight && !is_bias) return;

    Sums sum = {};
    ForEachLoaded<6>(
        0, parts, [&](int part) { return Sums::Load(Part(part) + at); },
        [&](int, const Sums& part) {
          sum = Sums::Generate([&](int i) { return sum[i] + part[i]; });
        });
    if (is_weight) {
      sum.Store(layer.dweight + (square.output + row) * layer.dweight_stride + square.input + col,
                Reuse::kLikely);
      return;
    }
#pragma unroll
    for (int i = 0; i < kCols; ++i)
      layer.dbias[(square.output + col + i) * layer.dbias_stride] = sum[i];
  }
};

}  // namespace

void WriteWeightGradients(CudaContext& context, std::span<const WeightGradient> layers) {
  constexpr int64_t kLeastPartRows = 4 * kSide;
  Squares squares;
  int64_t count = 0;
  int64_t most_rows = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto& [dsums, inputs, dweight, dbias] = layers[i];
    Require(Panel::HasChunks(dweight), "Linear", "the buffer for the gradient ", dweight,
            " is not aligned");
    count += CeilDiv(dweight.rows(), kSquare) * CeilDiv(dweight.cols(), kSquare);
    most_rows = std::max(most_rows, dsums.rows());
    squares.layers[i] = {Panel(dsums),
                         Panel(inputs),
                         dweight.data<float>(),
                         dbias.data<float>(),
                         static_cast<int>(dweight.row_stride()),
                         static_cast<int>(dbias.row_stride()),
                         static_cast<int>(count)};
  }
  const int64_t parts = std::clamp<int64_t>(kResident * context.multiprocessors() / count, 1,
                                            CeilDiv(most_rows, kLeastPartRows));
  const Tensor sums = layers[0].dweight.EmptyLike({count, parts, kPartSize}, DType::kF32);
  squares.parts = static_cast<int>(parts);
  squares.sums = sums.data<float>();
  ForEachBlock<kThreads, kResident>(context, {count, parts, kThreads, sizeof(PartSummer::Shared)},
                                    PartSummer{squares});
  ForEachBlock(context, {count, CeilDiv(kPartSize, kBlockThreads * PartAdder::kCols)},
               PartAdder{squares});
}

}  // namespace reel::internal
