// The backward pass of AddPositions. It reads dy once, and writes dx along the way.
//
// A block sums one strip of one position over the sequences: its threads along y take every so many
// of them, several at a time, and their sums meet in shared memory. The tail of a sequence, after
// its highest position, would be too much for that block, so an earlier launch reduces each tail to
// one row. Bound by memory.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/scatter.h"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {
namespace {

// The rows that a thread has in flight.
constexpr int kBatch = 4;
// A block's threads along x: enough to read whole rows, unless that leaves too few blocks.
constexpr int kMostAcross = 64;
constexpr int kLeastAcross = 4;
constexpr int kEnoughBlocks = 512;

template <typename T>
class RowSummer {
 public:
  static constexpr int kCols = kVectorBytes / sizeof(T);
  using Lane = Vector<T, kCols>;

  // A block for each strip of each of `sums`.
  RowSummer(const ScaledRows& rows, const Positions& positions, const Tensor& tails, int64_t sums)
      : positions_(positions),
        tails_(tails),
        dy_(rows.x),
        dx_(rows.out),
        scale_(static_cast<float>(rows.scale)),
        reuse_(ReuseOf(rows.out)) {
    const int64_t lanes = dy_.cols / kCols;
    const int64_t wanted =
        std::min(lanes, std::max<int64_t>(sums * lanes / kEnoughBlocks, kLeastAcross));
    grid_.threads = ThreadsAcross(wanted, kMostAcross);
    strips_ = CeilDiv(lanes, grid_.threads.x);
    grid_.x = sums * strips_;
  }

  const Grid& grid() const { return grid_; }

 protected:
  struct Sums {
    float values[kCols];
  };

  __device__ int Index() const { return static_cast<int>(blockIdx.x / strips_); }
  __device__ int64_t Col(unsigned lane) const {
    return (int64_t{blockIdx.x % strips_} * blockDim.x + lane) * kCols;
  }

  // Adds this thread's share of rows `row_of(0)` to `row_of(count - 1)`. Those below 0 are none.
  template <typename RowOf>
  __device__ void AddRows(int count, const RowOf& row_of, Sums& sums) const {
    const int64_t col = Col(threadIdx.x);
    if (col >= dy_.cols) return;
#pragma unroll 1
    for (int first = threadIdx.y; first < count; first += kBatch * blockDim.y) {
      int rows[kBatch];
      Lane lanes[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int at = first + i * blockDim.y;
        rows[i] = row_of(std::min(at, count - 1)) | (at < count ? 0 : -1);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        lanes[i] = rows[i] < 0 ? Lane() : Lane::Load(dy_[rows[i]] + col, Reuse::kNone);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (rows[i] < 0) continue;
#pragma unroll
        for (int j = 0; j < kCols; ++j) sums.values[j] += lanes[i][j];
        if (dx_.data == nullptr) continue;
        Lane::Generate([&](int j) {
          return scale_ * lanes[i][j];
        }).Store(dx_[rows[i]] + col, reuse_);
      }
    }
  }

  // Adds up the sums along y, and calls `store(col, total)` for each column of the strip.
  template <typename Store>
  __device__ void Finish(const Sums& sums, const Store& store) const {
    alignas(kVectorBytes) __shared__ float all[kBlockThreads * kCols];
    const unsigned cols = blockDim.x * kCols;
    Vector<float, kCols>::Generate([&](int j) {
      return sums.values[j];
    }).Store(all + threadIdx.y * cols + threadIdx.x * kCols);
    __syncthreads();
#pragma unroll 1
    for (unsigned col = threadIdx.y * blockDim.x + threadIdx.x; col < cols; col += kBlockThreads) {
      float total = 0;
#pragma unroll 4
      for (unsigned y = 0; y < blockDim.y; ++y) total += all[y * cols + col];
      if (Col(0) + col < dy_.cols) store(Col(0) + col, total);
    }
  }

  // One past the last sequence stands for the spare rows.
  __device__ RowRange Tail(int sequence) const {
    const SegmentsView& segments = positions_.segments();
    if (sequence == segments.sequences()) return {segments.live_rows(), dy_.rows};
    const RowRange rows = segments.Sequence(sequence);
    return {rows.begin + positions_.Highest(sequence) + 1, rows.end};
  }

  PositionsView positions_;
  Matrix<float> tails_;

 private:
  Matrix<const T> dy_;
  Matrix<T> dx_;
  float scale_;
  Reuse reuse_;
  Grid grid_;
  unsigned strips_;
};

template <typename T>
struct TailSummer : RowSummer<T> {
  __device__ void operator()() const {
    const RowRange tail = this->Tail(this->Index());
    if (tail.size() <= 0) return;
    typename RowSummer<T>::Sums sums = {};
    this->AddRows(
        static_cast<int>(tail.size()), [&](int i) { return static_cast<int>(tail.begin + i); },
        sums);
    this->Finish(sums, [&](int64_t col, float total) { this->tails_[this->Index()][col] = total; });
  }
};

template <typename T>
struct PositionSummer : RowSummer<T> {
  __device__ void operator()() const {
    // Early positions have the most rows. Taking turns from both ends keeps the load even.
    const int turn = this->Index();
    const int position = turn % 2 == 0 ? turn / 2 : static_cast<int>(table.rows) - 1 - turn / 2;
    const SegmentsView& segments = this->positions_.segments();
    const auto sequences = static_cast<int>(segments.sequences());
    bool has_tails = false;
    const auto row_of = [&](int sequence) {
      const RowRange rows = segments.Sequence(sequence);
      const int beyond = static_cast<int>(rows.size()) - 1 - position;
      const int highest = this->positions_.Highest(sequence);
      has_tails |= position == highest && beyond > 0;
      return (static_cast<int>(rows.begin) + position) |
             (beyond >= 0 && position <= highest ? 0 : -1);
    };
    typename RowSummer<T>::Sums sums = {};
    this->AddRows(sequences, row_of, sums);

#pragma unroll 1
    for (int sequence = threadIdx.y; has_tails && sequence < sequences; sequence += blockDim.y) {
      if (this->positions_.Highest(sequence) != position || this->Tail(sequence).size() <= 0)
        continue;
      const auto tail =
          Vector<float, RowSummer<T>::kCols>::Load(this->tails_[sequence] + this->Col(threadIdx.x));
#pragma unroll
      for (int j = 0; j < RowSummer<T>::kCols; ++j) sums.values[j] += tail[j];
    }
    this->Finish(sums,
                 [&](int64_t col, float total) { table.StoreOrAddOne(position, col, total, add); });
  }

  FloatMatrix table;
  bool add;
};

// What is not aligned goes the way of any other lookup.
void SumByScatter(CudaContext& context, const ScaledRows& rows, const Positions& positions,
                  const Gradient::Destination& table) {
  const ScatterTarget target = {rows.x.EmptyLike({rows.x.rows()}, DType::kI32), table};
  const PositionsView view(positions);
  auto* ids = target.ids.data<int32_t>();
  const FloatMatrix dy(rows.x);
  const FloatMatrix dx(rows.out);
  ForEachPack(context, dy,
              [=, scale = static_cast<float>(rows.scale)] __device__(int64_t row, int64_t col) {
                if (col == 0) ids[row] = view(0, row);
                if (dx) dx.Store(row, col, dy.Load(row, col) * scale);
              });
  ScatterRows(context, rows.x, 1, {&target, 1});
}

}  // namespace

void SumByPosition(CudaContext& context, const ScaledRows& rows, const Positions& positions,
                   const Gradient::Destination& table) {
  WithDeviceType(rows.x, [&]<typename T>() {
    using Lane = RowSummer<T>::Lane;
    if (!Lane::Fits(rows.x) || !Lane::Fits(rows.out)) {
      SumByScatter(context, rows, positions, table);
      return;
    }
    const Tensor tails =
        rows.x.EmptyLike({positions.segments.sequences() + 1, rows.x.cols()}, DType::kF32);
    const TailSummer<T> tail_summer = {{rows, positions, tails, tails.rows()}};
    ForEachBlock(context, tail_summer.grid(), tail_summer);
    const PositionSummer<T> summer = {
        {rows, positions, tails, positions.table_rows}, FloatMatrix(table.tensor), table.add};
    ForEachBlock(context, summer.grid(), summer);
  });
}

}  // namespace reel::internal
