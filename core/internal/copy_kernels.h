#pragma once

#include "reel/core/internal/device_context.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// target = source, or with `add` target += source, between any two float dtypes.
void Convert(CpuContext& context, const Tensor& source, const Tensor& target, bool add);
void Convert(CudaContext& context, const Tensor& source, const Tensor& target, bool add);

void Fill(CpuContext& context, double value, const Tensor& target);
void Fill(CudaContext& context, double value, const Tensor& target);

// Copies rows of `width` bytes, and returns true, if they consist of aligned 32-bit words. For
// short rows that is several times as fast as CUDA's own copy.
bool TryCopyWords(CudaContext& context, ByteRows source, ByteRows target, int64_t rows,
                  int64_t width);

// Bytes that are few enough to travel as a kernel's argument, which is far quicker than a copy.
struct Parcel {
  static constexpr int kMostBytes = 2048;

  alignas(16) char bytes[kMostBytes];
  int size;
};

void Deliver(CudaContext& context, const Parcel& parcel, void* target);

// What the kernels for the current GPU were built for. They are all built alike.
struct LoadedCode {
  int ptx_version;
  bool is_sm90a;
};
LoadedCode InspectLoadedCode();

}  // namespace reel::internal
