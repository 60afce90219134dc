// The gradients of the weights and biases of several layers, in one launch.
//
// Each layer's weights are cut into squares of 128 x 128, or for a convolution's generator into 64
// channels by four taps by 64 inputs. A block sums one square over a part of the rows, and a second
// launch adds the parts in order. Bound by memory, and from 512 inputs on by L2.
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
constexpr int kMostTaps = kTiles * kTiles;
// A square, and after it the bias's gradient for each of its rows.
constexpr int kSquareSize = kSquare * kSquare;
constexpr int kPartSize = kSquareSize + kMostTaps * kSide;

struct Layer {
  // How many columns of dsums and of the inputs a square has.
  __host__ __device__ int side() const { return convolved ? kSide : kSquare; }
  __host__ __device__ int across() const { return static_cast<int>(CeilDiv(inputs.cols, side())); }

  Panel dsums, inputs, convolved;
  const int32_t* owners = nullptr;
  float* dweight = nullptr;
  float* dbias = nullptr;
  int taps = 1;
  int end_square = 0;
};

struct Square {
  __device__ bool has_bias() const { return layer.dbias != nullptr && input == 0; }

  // The layer's output that a row of the square stands for, or -1.
  __device__ int OutputOf(int row) const {
    const int col = output + row % layer.side();
    const int tap = row / layer.side();
    return col < layer.dsums.cols && tap < layer.taps ? col * layer.taps + tap : -1;
  }

  const Layer& layer;
  int output;
  int input;
};

// The first squares fill whole rounds of the GPU's blocks, and only the others are cut into parts.
// Those of convolutions come last. They take longer, so each comes twice and gets twice the parts.
struct Squares {
  __device__ Square At(int square) const {
    int index = 0;
    while (square >= layers[index].end_square) ++index;
    const Layer& layer = layers[index];
    const int place = layer.end_square - 1 - square;
    return {layer, place / layer.across() * layer.side(), place % layer.across() * layer.side()};
  }

  __device__ int PartsOf(int square) const {
    return square < whole ? 1 : parts * (square < linear ? 1 : 2);
  }
  // The block that sums a part.
  __device__ int Place(int square, int part) const {
    return square < linear ? square + part * cut
                           : square + part % 2 * (count - linear) + part / 2 * cut;
  }
  __device__ float* Sums(int place) const { return sums + int64_t{place - whole} * kPartSize; }

  Layer layers[WeightGradients::kMostAtOnce];
  int whole = 0;
  int linear = 0;
  int count = 0;
  // With the doubles.
  int cut = 0;
  int parts = 1;
  float* sums = nullptr;
};

static_assert(sizeof(Squares) <= 4096);

struct Stage {
  Tile dsums[kTiles];
  Tile inputs[kTiles];
};

struct PartSums {
  Fragment products[kTiles];
  RowTotals biases[kTiles];
};

// A team takes 64 outputs by 128 inputs.
struct LinearSquare : Square {
  __device__ static int StepRows() { return kSide; }

  __device__ void StartLoad(Stage& stage, int row) const {
    StartLoadTiles<kThreads>(stage.dsums, layer.dsums.From(row, output));
    StartLoadTiles<kThreads>(stage.inputs, layer.inputs.From(row, input));
  }

  __device__ void Add(const Stage& stage, int /*row*/, int team, PartSums& sums) const {
    Operand outputs = stage.dsums[team].TransposedAsOperand();
    if (has_bias()) sums.biases[0].Add(outputs);
    BeginProducts(sums.products, outputs);
    StartWeightedSums(sums.products, outputs, stage.inputs);
    FinishProducts(sums.products);
  }

  __device__ static int FirstRow(int team, int /*product*/) { return team * kSide; }
  __device__ static int FirstCol(int product) { return product * kSide; }
};

// A team takes two taps. A stage has the gradient, the convolved rows from three before it, the
// inputs, and the owners of the convolved rows. The gradient ends in three rows of zeros.
struct ConvSquare : Square {
  static constexpr int kBefore = kMostTaps - 1;

  __device__ static int StepRows() { return kSide - kBefore; }
  __device__ static int32_t* OwnersIn(Stage& stage) {
    return reinterpret_cast<int32_t*>(&stage.inputs[1]);
  }

  __device__ void StartLoad(Stage& stage, int row) const {
    Panel dy = layer.dsums.From(row, output);
    dy.rows = std::min(dy.rows, StepRows());
    stage.dsums[0].StartLoad<kThreads>(dy);
    const int missing = std::max(kBefore - row, 0);
    stage.dsums[1].StartLoad<kThreads>(layer.convolved.From(row - kBefore + missing, output),
                                       [&](int at) { return std::max(at - missing, 0); });
    stage.inputs[0].StartLoad<kThreads>(layer.inputs.From(row, input));
    if (const auto at = static_cast<int>(threadIdx.x); at < kSide) {
      const int source = row - kBefore + at;
      StartCopyOf(OwnersIn(stage)[at], layer.owners + std::clamp(source, 0, layer.dsums.rows - 1));
    }
  }

  __device__ void Add(Stage& stage, int row, int team, PartSums& sums) const {
    const int32_t* owners = OwnersIn(stage) + kBefore;
    const Operand dy = stage.dsums[0].TransposedAsOperand();
    Operand dtaps[kTiles];
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      const int lag = std::max(layer.taps - 1 - (team * kTiles + i), 0);
      const auto reading = [&](int at) {
        const int32_t owner = owners[at];
        return Ballot((at < StepRows()) & (row + at >= lag) & (owner >= 0) &
                      (owners[at - lag] == owner));
      };
      // A bit for each row that has a row so far back in its sequence.
      const uint32_t reads[] = {reading(Lane()), reading(kWarpSize + Lane())};
      dtaps[i] = dy * Tile::TransposedAsOperand([&](int depth, int within, int col) {
                   const BFloat16* source =
                       stage.dsums[1].At(within + kBefore - lag, col) + depth * kSide;
                   const bool is_read =
                       (reads[depth / kWarpSize] >> within & 1U << depth % kWarpSize) != 0;
                   return is_read ? source : stage.dsums[0].At(kSide - 1, 0);
                 });
      if (has_bias()) sums.biases[i].Add(dtaps[i]);
    }
    BeginProducts(sums.products, dtaps);
#pragma unroll
    for (int i = 0; i < kTiles; ++i)
      StartProduct<kAsStored>(sums.products[i], dtaps[i], stage.inputs[0]);
    FinishProducts(sums.products);
  }

  __device__ static int FirstRow(int team, int product) {
    return (team * kTiles + product) * kSide;
  }
  __device__ static int FirstCol(int /*product*/) { return 0; }
};

struct PartSummer : Squares {
  using Shared = Stage[kStages];

  __device__ void operator()() const {
    const auto place = static_cast<int>(blockIdx.x);
    const int round = place < whole ? 0 : (place - whole) / cut;
    const int turn = place - round * cut;
    const int index = turn < count ? turn : turn - (count - linear);
    const int part = index < linear ? round : 2 * round + (turn < count ? 0 : 1);
    const Square square = At(index);
    square.layer.convolved ? Sum(ConvSquare{square}, part, PartsOf(index))
                           : Sum(LinearSquare{square}, part, PartsOf(index));
  }

  template <typename Kind>
  __device__ void Sum(const Kind& square, int part, int of) const {
    auto& stages = DynamicShared<Shared>();
    const int64_t steps = CeilDiv(square.layer.dsums.rows, Kind::StepRows());
    const auto begin = static_cast<int>(steps * part / of);
    const auto end = static_cast<int>(steps * (part + 1) / of);
    const int team = Team();
    const auto start = [&](int step) {
      if (step < end) square.StartLoad(stages[step % kStages], step * Kind::StepRows());
      CommitLoads();
    };

    PartSums mine = {};
    for (int ahead = 0; ahead < kStages - 1; ++ahead) start(begin + ahead);
    for (int step = begin; step < end; ++step) {
      AwaitLoads<kThreads, kStages - 2>();
      start(step + kStages - 1);
      square.Add(stages[step % kStages], step * Kind::StepRows(), team, mine);
    }

    if (static_cast<int>(blockIdx.x) < whole) return WriteWhole(square, team, mine);
    float* result = Sums(static_cast<int>(blockIdx.x));
    const int side = square.layer.side();
#pragma unroll
    for (int i = 0; i < kTiles; ++i) {
      const int row = Kind::FirstRow(team, i);
      mine.products[i].Store(result + row * side + Kind::FirstCol(i), side);
      if (Kind::FirstCol(i) > 0) continue;
#pragma unroll
      for (int half = 0; half < 2; ++half)
        result[kSquareSize + row + Fragment::Row(half)] = mine.biases[i][half];
    }
  }

  __device__ static void WriteWhole(const Square& square, int team, const PartSums& sums) {
    const Layer& layer = square.layer;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int output = square.output + team * kSide + Fragment::Row(half);
      if (output >= layer.dsums.cols) continue;
      if (square.has_bias() && Lane() % 4 == 0) layer.dbias[output] = sums.biases[0][half];
#pragma unroll
      for (int group = 0; group < kTiles * kGroups; ++group) {
        const int input = square.input + Fragment::Col(group);
        if (input < layer.inputs.cols) {
          *reinterpret_cast<float2*>(layer.dweight + output * layer.inputs.cols + input) =
              sums.products[group / kGroups].Pair(group % kGroups, half);
        }
      }
    }
  }
};

// Blocks along x take the squares that were cut.
struct PartAdder : Squares {
  static constexpr int kCols = 4;
  static constexpr int kBlocks = kSquareSize / (kBlockThreads * kCols);
  using Values = Vector<float, kCols>;

  __device__ void operator()() const {
    const int index = whole + static_cast<int>(blockIdx.x);
    const Square square = At(index);
    const Layer& layer = square.layer;
    const auto thread = static_cast<int>(threadIdx.x);
    const int at = (static_cast<int>(blockIdx.y) * kBlockThreads + thread) * kCols;
    const bool has_bias = blockIdx.y == 0 && square.has_bias() && square.OutputOf(thread) >= 0;

    Values total = {};
    float bias = 0;
    const auto load = [&](int part) {
      const float* values = Sums(Place(index, part));
      return std::pair(Values::Load(values + at), has_bias ? values[kSquareSize + thread] : 0);
    };
    ForEachLoaded<6>(0, PartsOf(index), load, [&](int, const auto& part) {
      total = Values::Generate([&](int i) { return total[i] + part.first[i]; });
      bias += part.second;
    });
    if (has_bias) layer.dbias[square.OutputOf(thread)] = bias;
    const int output = square.OutputOf(at / layer.side());
    const int input = square.input + at % layer.side();
    if (output >= 0 && input < layer.inputs.cols)
      total.Store(layer.dweight + output * layer.inputs.cols + input, Reuse::kLikely);
  }
};

static_assert(kPartSize == kSquareSize + kBlockThreads);

// Into how many parts to cut so many squares, which take turns at `slots`.
int BestParts(int64_t squares, int64_t slots, int64_t rows) {
  // As the rows that a block would sum meanwhile: to start a part, to store it and to read it back.
  constexpr int64_t kRowsForAPart = 6 * kSide;
  const auto cost = [&](int64_t parts) {
    return CeilDiv(squares * parts, slots) * (rows / parts + kRowsForAPart);
  };
  const int64_t most = std::min(CeilDiv(rows, 4 * kSide), 4 * slots);
  int best = 1;
  for (int parts = 2; parts <= most; ++parts) {
    if (cost(parts) < cost(best)) best = parts;
  }
  return best;
}

}  // namespace

void WriteWeightGradients(CudaContext& context, std::span<const WeightGradient> given) {
  std::vector<WeightGradient> layers(given.begin(), given.end());
  std::ranges::stable_partition(layers,
                                [](const WeightGradient& one) { return !one.convolved.defined(); });
  Squares squares;
  int& count = squares.count;
  int64_t most_rows = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const auto& [dsums, inputs, dweight, dbias, convolved] = layers[i];
    Require(Panel::HasChunks(dweight), "Linear", "the buffer for the gradient ", dweight,
            " is not aligned");
    Layer& layer = squares.layers[i];
    layer = {.dsums = Panel(dsums),
             .inputs = Panel(inputs),
             .convolved = Panel(convolved.values()),
             .owners = convolved.segments().owners().data<int32_t>(),
             .dweight = dweight.data<float>(),
             .dbias = dbias.data<float>(),
             .taps = static_cast<int>(dweight.rows() / dsums.cols())};
    count += static_cast<int>(CeilDiv(dsums.cols(), layer.side())) * layer.across();
    layer.end_square = count;
    if (!convolved.defined()) squares.linear = count;
    most_rows = std::max(most_rows, dsums.rows());
  }
  const int slots = kResident * context.multiprocessors();
  const int turns = 2 * count - squares.linear;
  squares.whole = std::min(turns - turns % slots, squares.linear);
  squares.cut = turns - squares.whole;
  squares.parts = BestParts(squares.cut, slots, most_rows);
  const int blocks = squares.whole + squares.cut * squares.parts;
  const Tensor sums = layers[0].dweight.EmptyLike({blocks - squares.whole, kPartSize}, DType::kF32);
  squares.sums = sums.data<float>();
  ForEachBlock<kThreads, kResident>(context, {blocks, 1, kThreads, sizeof(PartSummer::Shared)},
                                    PartSummer{squares});
  // Placed early, its blocks would be in the way of the rest of the backward pass.
  Launch(context, BlockKernel<kBlockThreads, 0, PartAdder>,
         {count - squares.whole, PartAdder::kBlocks}, PartAdder{squares});
}

}  // namespace reel::internal
