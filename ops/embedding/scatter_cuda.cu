// A repeatable scatter-add, without atomics.
//
// A stable sort by id puts the rows that meet in one row of the table into a run. The sorted list
// is cut into chunks of equal length, so that a popular id makes no thread wait, and a thread sums
// one pack of columns over one chunk. The piece of a run that continues an earlier chunk goes to a
// carry buffer, and a second launch adds each run's carries in order. Bound by the latency of the
// sort and of the chain of loads in a chunk.
#include <cub/device/device_radix_sort.cuh>

#include "reel/core/internal/launch.cuh"
#include "reel/ops/embedding/embedding_kernels.h"

namespace reel::internal {
namespace {

constexpr int64_t kChunk = 16;

// Row numbers in order of their ids. Rows with no id come last, under the id `table_rows`.
struct SortedRows {
  Tensor ids;
  Tensor rows;
};

SortedRows SortById(CudaContext& context, const Tensor& ids, int32_t table_rows) {
  const int count = static_cast<int>(ids.size());
  const SortedRows unsorted = {ids.EmptyLike(), ids.EmptyLike()};
  const int32_t* given = ids.data<int32_t>();
  auto* keys = unsorted.ids.data<int32_t>();
  auto* values = unsorted.rows.data<int32_t>();
  ForEachIndex(context, count, [=] __device__(int64_t row) {
    keys[row] = given[row] >= 0 && given[row] < table_rows ? given[row] : table_rows;
    values[row] = static_cast<int32_t>(row);
  });

  SortedRows sorted = {ids.EmptyLike(), ids.EmptyLike()};
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint32_t>(table_rows)));
  size_t scratch_bytes = 0;
  const auto sort = [&](void* scratch) {
    Check(cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, sorted.ids.data<int32_t>(),
                                          values, sorted.rows.data<int32_t>(), count, 0, bits,
                                          context.stream()),
          "a sort");
  };
  sort(nullptr);  // only reports the scratch that it needs
  sort(ids.EmptyLike({static_cast<int64_t>(scratch_bytes)}, DType::kU8).raw());
  return sorted;
}

struct Scatter {
  // Whether the run at the start of `chunk` began before it.
  __device__ bool Continues(int64_t chunk) const {
    return chunk > 0 && chunk < carries.rows && ids[chunk * kChunk] == ids[chunk * kChunk - 1];
  }

  __device__ void AddToTable(int32_t id, int64_t col, const Pack& sum) const {
    if (id < table.rows) table.StoreOrAdd(id, col, sum * scale, true);
  }

  __device__ void SumChunk(int64_t chunk, int64_t col) const {
    const int64_t end = std::min((chunk + 1) * kChunk, from.rows);
    bool is_carry = Continues(chunk);
    Pack sum = {};
    for (int64_t entry = chunk * kChunk; entry < end; ++entry) {
      sum += from.Load(rows[entry], col);
      if (entry + 1 < end && ids[entry + 1] == ids[entry]) continue;
      if (is_carry) {
        carries.Store(chunk, col, sum);
      } else {
        AddToTable(ids[entry], col, sum);
      }
      is_carry = false;
      sum = {};
    }
  }

  // The first chunk that continues a run gathers all of that run's carries.
  __device__ void SumCarries(int64_t chunk, int64_t col) const {
    if (!Continues(chunk)) return;
    const int32_t id = ids[chunk * kChunk];
    if (id == table.rows || (Continues(chunk - 1) && ids[(chunk - 1) * kChunk] == id)) return;
    Pack sum = {};
    for (; chunk < carries.rows && ids[chunk * kChunk] == id; ++chunk)
      sum += carries.Load(chunk, col);
    AddToTable(id, col, sum);
  }

  const int32_t* ids;
  const int32_t* rows;
  float scale;
  FloatMatrix from;
  FloatMatrix carries;
  FloatMatrix table;
};

}  // namespace

void ScatterAdd(CudaContext& context, const Tensor& rows, double scale, const Lookup& target) {
  if (rows.size() == 0 || target.table.size() == 0) return;
  const SortedRows sorted =
      SortById(context, target.ids, static_cast<int32_t>(target.table.rows()));
  const Tensor carries = rows.EmptyLike({CeilDiv(rows.rows(), kChunk), rows.cols()}, DType::kF32);
  const Scatter scatter = {sorted.ids.data<int32_t>(), sorted.rows.data<int32_t>(),
                           static_cast<float>(scale),  FloatMatrix(rows),
                           FloatMatrix(carries),       FloatMatrix(target.table)};
  ForEachPack(context, scatter.carries,
              [=] __device__(int64_t chunk, int64_t col) { scatter.SumChunk(chunk, col); });
  ForEachPack(context, scatter.carries,
              [=] __device__(int64_t chunk, int64_t col) { scatter.SumCarries(chunk, col); });
}

}  // namespace reel::internal
