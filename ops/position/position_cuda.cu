// A thread takes 16 bytes of the tables' columns in two rows, and asks for x before it looks up
// which rows of the tables it needs. Bound by memory; the tables come from L2.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/position/position_kernels.h"

namespace reel::internal {
namespace {

// `ids(table, row)` is the row of a table that `row` takes, or -1.
template <typename T, typename Entry, typename Ids, int kTables>
struct VectorAdder {
  static constexpr int kRows = 2;
  static constexpr int kCols = kVectorBytes / sizeof(Entry);
  using Values = Vector<T, kCols>;
  using Entries = Vector<Entry, kCols>;

  __device__ void operator()(int64_t first, int64_t col) const {
    // The last patch repeats its last row.
    const auto row = [&](int i) { return std::min(first + i, out.rows - 1); };
    Values values[kRows];
    int32_t wanted[kRows][kTables];
    Entries found[kRows][kTables];
#pragma unroll
    for (int i = 0; i < kRows; ++i) values[i] = Values::Load(x[row(i)] + col, Reuse::kNone);
#pragma unroll
    for (int i = 0; i < kRows * kTables; ++i)
      wanted[i / kTables][i % kTables] = ids(i % kTables, row(i / kTables));
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int t = 0; t < kTables; ++t)
        found[i][t] = wanted[i][t] < 0 ? Entries() : Entries::Load(tables[t][wanted[i][t]] + col);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Values::Generate([&](int j) {
        float sum = 0;
#pragma unroll
        for (int t = 0; t < kTables; ++t) sum += found[i][t][j];
        return fmaf(scale, values[i][j], sum);
      }).Store(out[row(i)] + col, reuse);
    }
  }

  Ids ids;
  Matrix<const T> x;
  float scale;
  Matrix<T> out;
  Reuse reuse;
  Matrix<const Entry> tables[kTables];
};

// The same for any alignment.
template <typename Ids, int kTables>
struct PackAdder {
  __device__ void operator()(int64_t row, int64_t col) const {
    Pack sum = {};
#pragma unroll
    for (int t = 0; t < kTables; ++t) {
      if (const int32_t id = ids(t, row); id >= 0) sum += tables[t].Load(id, col);
    }
    const Pack values = x.Load(row, col);
    out.Store(row, col, Pack::Generate([&](int j) { return fmaf(scale, values[j], sum[j]); }));
  }

  Ids ids;
  FloatMatrix x;
  float scale;
  FloatMatrix out;
  FloatMatrix tables[kTables];
};

template <typename T, typename Entry, typename Ids, typename... Tables>
void AddRowsAs(CudaContext& context, const ScaledRows& rows, const Ids& ids,
               const Tables&... tables) {
  using Adder = VectorAdder<T, Entry, Ids, sizeof...(Tables)>;
  const Extent extent(rows.out);
  const auto scale = static_cast<float>(rows.scale);
  if (Adder::Values::Fits(rows.x) && (Adder::Entries::Fits(tables) && ...)) {
    ForEachPatch(context, extent.rows, extent.cols, {Adder::kRows, Adder::kCols},
                 Adder{ids,
                       Matrix<const T>(rows.x),
                       scale,
                       Matrix<T>(rows.out),
                       ReuseOf(rows.out),
                       {Matrix<const Entry>(tables)...}});
  } else {
    ForEachPack(
        context, extent,
        PackAdder<Ids, sizeof...(Tables)>{
            ids, FloatMatrix(rows.x), scale, FloatMatrix(rows.out), {FloatMatrix(tables)...}});
  }
}

template <typename Ids, typename... Tables>
void AddRows(CudaContext& context, const ScaledRows& rows, const Ids& ids,
             const Tables&... tables) {
  WithDeviceType(rows.x, [&]<typename T>() {
    if (((tables.dtype() == DType::kF32) && ...)) {
      AddRowsAs<T, float>(context, rows, ids, tables...);
    } else {
      AddRowsAs<T, T>(context, rows, ids, tables...);
    }
  });
}

}  // namespace

template void ForEachIndex(CudaContext&, int64_t, const TableRowFinder&);

void AddTableRows(CudaContext& context, const ScaledRows& rows, const Positions& positions,
                  const Tensor& table) {
  AddRows(context, rows, PositionsView(positions), table);
}

void AddTableRows(CudaContext& context, const ScaledRows& rows, const TableRowFinder& found,
                  const Tensor& position_table, const Tensor& time_table) {
  AddRows(context, rows, found, position_table, time_table);
}

}  // namespace reel::internal
