// The gradients of a fused layer's inputs. A block owns a strip of the inputs of 64 rows. It
// streams their incoming gradient and the weights, 64 outputs at a time, and then takes the product
// back through the steps before it. Bound by memory.
#include "reel/ops/lazy/input_steps.cuh"

namespace reel::internal {
namespace {

using mma::Fragment;
using mma::kSide;
using mma::Panel;
using mma::Tile;

template <int kStripCols>
struct BackwardBlock {
  static constexpr int kTeamTiles = kStripCols / kTeamsCols;
  static constexpr int kResident = kTeamTiles == 1 ? 3 : 2;

  struct Shared {
    Tile dsums[2];
    Tile weights[2][kStripCols / kSide];
  };

  // A thread's share of one tile of the incoming gradient.
  using Outputs = Strip<kSide>;
  struct Incoming {
    AlignedMatrix::Loaded dout[Outputs::kTurns];
    mma::Chunk sums[Outputs::kTurns];
  };

  __device__ void operator()() const {
    auto& shared = mma::DynamicShared<Shared>();
    const int first = static_cast<int>(blockIdx.x / strips) * kSide;
    const int strip = static_cast<int>(blockIdx.x % strips) * kStripCols;
    const int team_tile = mma::Team() * kTeamTiles;
    const auto start_load = [&](int stage, int output) {
      mma::StartLoad<kFusedThreads>(shared.weights[stage], weight.From(output, strip));
      mma::CommitLoads();
    };

    Incoming incoming = Fetch(first, 0);
    start_load(0, 0);
    Prefetch(first, strip);
    Fragment products[kTeamTiles] = {};
    for (int output = 0, stage = 0; output < weight.rows; output += kSide, stage ^= 1) {
      const bool more = output + kSide < weight.rows;
      Put(incoming, first, output, strip == 0, shared.dsums[stage]);
      mma::AwaitLoads<kFusedThreads>();
      if (more) {
        incoming = Fetch(first, output + kSide);
        start_load(stage ^ 1, output + kSide);
      }
      mma::BeginProducts(products);
#pragma unroll
      for (int i = 0; i < kTeamTiles; ++i) {
        mma::StartProduct<mma::kAsStored>(products[i], shared.dsums[stage],
                                          shared.weights[stage][team_tile + i]);
      }
      mma::FinishProducts(products);
    }

    __syncthreads();
#pragma unroll
    for (int i = 0; i < kTeamTiles; ++i) shared.weights[0][team_tile + i].Put(products[i]);
    __syncthreads();
    FinishStrip(shared.weights[0], first, strip);
  }

  __device__ void Prefetch(int first, int strip) const {
    const int row = first + static_cast<int>(threadIdx.x);
    if (threadIdx.x >= kSide || row >= input.rows()) return;
    const int cols = std::min(input.cols() - strip, int{kStripCols});
    input.Prefetch(row, strip, cols);
    if (adds) dx.Prefetch(row, strip, cols);
  }

  __device__ Incoming Fetch(int first, int output) const {
    const int col = std::min(output + Outputs::Col(), weight.rows - Pack::kSize);
    Incoming incoming = {};
#pragma unroll
    for (int turn = 0; turn < Outputs::kTurns; ++turn) {
      const int row = std::min(first + Outputs::Row(turn), input.rows() - 1);
      incoming.dout[turn] = dout.Fetch(row, col);
      if (sums) incoming.sums[turn] = mma::Chunk::Load(sums.At(row, col), Reuse::kNone);
    }
    return incoming;
  }

  __device__ void Put(const Incoming& incoming, int first, int output, bool saves,
                      Tile& tile) const {
    const int col = output + Outputs::Col();
#pragma unroll
    for (int turn = 0; turn < Outputs::kTurns; ++turn) {
      const int row = first + Outputs::Row(turn);
      Pack pack = dout.Widen(incoming.dout[turn]);
      if (sums) {
        pack = Pack::Generate(
            [&](int i) { return pack[i] * mma::SiluAt(incoming.sums[turn][i]).slope(); });
      }
      const mma::Chunk chunk = col < weight.rows ? pack.As<BFloat16>() : mma::Chunk();
      chunk.Store(tile.At(Outputs::Row(turn), Outputs::Col()));
      if (saves && dsums.Contains(row, col)) chunk.Store(dsums.At(row, col), Reuse::kNone);
    }
  }

  __device__ void FinishStrip(const Tile* products, int first, int strip) const {
    using Layout = Strip<kStripCols>;
    struct Loaded {
      InputSteps::Loaded input;
      AlignedMatrix::Loaded dx;
    };
    const int col = strip + Layout::Col();
    const auto load = [&](int turn) {
      const int row = first + Layout::Row(turn);
      Loaded loaded = {};
      if (input.BackwardReadsX()) loaded.input = input.Fetch(row, col);
      if (adds && input.Contains(row, col)) loaded.dx = dx.Fetch(row, col);
      return loaded;
    };
    ForEachLoaded<2>(0, Layout::kTurns, load, [&](int turn, const Loaded& loaded) {
      const int row = first + Layout::Row(turn);
      const Tile& tile = products[Layout::Col() / kSide];
      const Pack dy = Pack::Of(mma::Chunk::Load(tile.At(Layout::Row(turn), Layout::Col() % kSide)));
      const InputSteps::Gradients gradients = input.Backward(loaded.input, dy, row, col, Layout());
      if (!input.Contains(row, col)) return;
      dx.Store(row, col, adds ? gradients.dx + dx.Widen(loaded.dx) : gradients.dx);
      if (dfactor) gradients.dfactor.As<BFloat16>().Store(dfactor.At(row, col), Reuse::kLikely);
    });
  }

  InputSteps input;
  Panel weight, sums;
  AlignedMatrix dout;
  Panel dsums;
  AlignedMatrix dx;
  bool adds;
  Panel dfactor;
  unsigned strips;
};

}  // namespace

void ApplyFusedBackward(CudaContext& context, const FusedBackward& pass) {
  WithStrip(pass.input, [&]<int kStripCols>() {
    using Block = BackwardBlock<kStripCols>;
    const int64_t strips = CeilDiv(pass.weight.cols(), kStripCols);
    ForEachBlock<kFusedThreads, Block::kResident>(context,
                                                  {CeilDiv(pass.dout.rows(), kSide) * strips, 1,
                                                   kFusedThreads, sizeof(typename Block::Shared)},
                                                  Block{.input = InputSteps(pass.input),
                                                        .weight = Panel::Of(pass.weight),
                                                        .sums = Panel::Of(pass.sums),
                                                        .dout = AlignedMatrix(pass.dout),
                                                        .dsums = Panel::Of(pass.dsums),
                                                        .dx = AlignedMatrix(pass.dx.tensor),
                                                        .adds = pass.dx.add,
                                                        .dfactor = Panel::Of(pass.dfactor),
                                                        .strips = static_cast<unsigned>(strips)});
  });
}

}  // namespace reel::internal
