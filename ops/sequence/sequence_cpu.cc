// A task is a strip of columns of one sequence, whose states stay in registers or in L1.
#include <array>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/sequence/sequence_kernels.h"

namespace reel::internal {
namespace {

constexpr int64_t kScanStrip = 64;

// Calls `task(sequence, its rows, first column, columns)`, and zeroes the spare rows of `outputs`.
template <typename Task>
void ForEachStrip(CpuContext& context, const Scan& scan, std::initializer_list<Tensor> outputs,
                  const Task& task) {
  const SegmentsView segments(scan.segments);
  for (const Tensor& output : outputs) output.Rows(segments.live_rows(), output.rows()).SetZero();
  const int64_t cols = scan.states.cols();
  const int64_t strips = CeilDiv(cols, kScanStrip);
  const int64_t tasks = segments.sequences() * strips;
  ParallelFor(context, tasks, CeilDiv(scan.states.size(), tasks + 1), [&](int64_t index) {
    const int64_t first = index % strips * kScanStrip;
    task(index / strips, segments.Sequence(index / strips), first,
         std::min(kScanStrip, cols - first));
  });
}

template <typename T>
void ScanAs(CpuContext& context, const Scan& scan, const ScanCacheView<T>& cache) {
  const Matrix<const T> gates(scan.gates);
  const Matrix<const T> inputs(scan.inputs);
  const Matrix<T> states(scan.states);
  ForEachStrip(context, scan, {scan.states},
               [&](int64_t sequence, RowRange rows, int64_t first, int64_t count) {
                 std::array<T, kScanStrip> state = {};
                 for (int64_t j = 0; j < count; ++j) state[j] = cache.Before(sequence, first + j);
                 for (int64_t row = rows.begin; row < rows.end; ++row) {
#pragma omp simd
                   for (int64_t j = 0; j < count; ++j) {
                     state[j] = gates[row][first + j] * state[j] + inputs[row][first + j];
                     states[row][first + j] = state[j];
                   }
                 }
                 for (int64_t j = 0; j < count; ++j) cache.Keep(sequence, first + j, state[j]);
               });
}

template <typename T>
void ScanBackwardAs(CpuContext& context, const Scan& scan, const ScanGradients& gradients) {
  const Matrix<const T> gates(scan.gates);
  const Matrix<const T> dstates(scan.inputs);
  const Matrix<const T> states(scan.states);
  const Matrix<T> dgates(gradients.dgates);
  const Matrix<T> dinputs(gradients.dinputs);
  ForEachStrip(context, scan, {gradients.dgates, gradients.dinputs},
               [&](int64_t /*sequence*/, RowRange rows, int64_t first, int64_t count) {
                 std::array<T, kScanStrip> carried = {};
                 for (int64_t row = rows.end - 1; row >= rows.begin; --row) {
                   for (int64_t j = 0; j < count; ++j) {
                     const int64_t col = first + j;
                     const T total = dstates[row][col] + carried[j];
                     dinputs[row][col] = total;
                     dgates[row][col] = row > rows.begin ? total * states[row - 1][col] : 0;
                     carried[j] = total * gates[row][col];
                   }
                 }
               });
}

}  // namespace

void RunScan(CpuContext& context, const Scan& scan, const ScanCache& cache) {
  WithFloatType(scan.states.dtype(),
                [&]<typename T>() { ScanAs(context, scan, ScanCacheView<T>(cache)); });
}

void RunScanBackward(CpuContext& context, const Scan& scan, const ScanGradients& gradients) {
  WithFloatType(scan.states.dtype(),
                [&]<typename T>() { ScanBackwardAs<T>(context, scan, gradients); });
}

}  // namespace reel::internal
