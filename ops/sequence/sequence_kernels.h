#pragma once

#include "reel/core/internal/kernel.h"
#include "reel/ops/sequence/sequence.h"

namespace reel::internal {

struct Scan {
  Segments segments;
  Tensor gates;
  // In the backward pass, the gradient of the states.
  Tensor inputs;
  Tensor states;
};

struct ScanGradients {
  Tensor dgates;
  Tensor dinputs;
};

// A ScanCache as kernels use it. Without one, every sequence begins anew.
template <typename T>
class ScanCacheView {
 public:
  explicit ScanCacheView(const ScanCache& cache)
      : states_(cache.states),
        slots_(cache.slots.tensor().data<int64_t>()),
        starts_(cache.starts.tensor().data<int64_t>()),
        provisional_(cache.provisional) {}

  REEL_HOST_DEVICE T Before(int64_t sequence, int64_t col) const {
    return HasSlot(sequence) && starts_[sequence] > 0 ? states_[slots_[sequence]][col] : 0;
  }
  REEL_HOST_DEVICE void Keep(int64_t sequence, int64_t col, T state) const {
    if (HasSlot(sequence) && !provisional_) states_[slots_[sequence]][col] = state;
  }

 private:
  REEL_HOST_DEVICE bool HasSlot(int64_t sequence) const {
    return slots_ != nullptr && slots_[sequence] >= 0 && slots_[sequence] < states_.rows;
  }

  Matrix<T> states_;
  const int64_t* slots_;
  const int64_t* starts_;
  bool provisional_;
};

void RunScan(CpuContext& context, const Scan& scan, const ScanCache& cache);
void RunScan(CudaContext& context, const Scan& scan, const ScanCache& cache);

// With g[i] = inputs[i] + gates[i + 1] * g[i + 1], dinputs is g and dgates[i] is g[i] * h[i - 1].
void RunScanBackward(CpuContext& context, const Scan& scan, const ScanGradients& gradients);
void RunScanBackward(CudaContext& context, const Scan& scan, const ScanGradients& gradients);

struct PositionCounter {
  REEL_HOST_DEVICE void operator()(int64_t row) const {
    const int32_t owner = segments.Owner(row);
    int64_t position = -1;
    if (owner >= 0)
      position = row - segments.Begin(owner) + (starts != nullptr ? starts[owner] : 0);
    if (dtype == DType::kI32) static_cast<int32_t*>(out)[row] = static_cast<int32_t>(position);
    if (dtype == DType::kF32) static_cast<float*>(out)[row] = static_cast<float>(position);
    if (dtype == DType::kF64) static_cast<double*>(out)[row] = static_cast<double>(position);
  }

  SegmentsView segments;
  const int64_t* starts;
  DType dtype;
  void* out;
};

}  // namespace reel::internal
