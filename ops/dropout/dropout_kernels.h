#pragma once

#include "reel/core/context.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// Which elements survive, as a function of the noise, the row and the column.
class DropoutMask {
 public:
  DropoutMask(const Noise& noise, double rate)
      : key_(noise.key.data<int64_t>()),
        site_(noise.site),
        threshold_(static_cast<uint32_t>(rate * 0x1p32)) {}

  // The one read from memory, which a kernel may start early.
  REEL_HOST_DEVICE uint64_t Seed() const { return static_cast<uint64_t>(*key_); }
  REEL_HOST_DEVICE uint64_t Key(uint64_t seed) const { return RandomBits(seed, site_); }
  REEL_HOST_DEVICE uint64_t Key() const { return Key(Seed()); }
  REEL_HOST_DEVICE uint64_t RowKey(int64_t row) const { return RandomBits(Key(), row); }

  // Within a row the hash keeps to 32 bits, which both AVX2 and GPUs multiply quickly. Two
  // neighbouring columns share most of it.
  REEL_HOST_DEVICE bool Keeps(uint64_t row_key, uint32_t pair, bool second) const {
    uint32_t bits = static_cast<uint32_t>(row_key) + pair * 0x9e3779b9U;
    bits = (bits ^ (bits >> 16)) * 0x85ebca6bU + static_cast<uint32_t>(row_key >> 32);
    return (bits ^ (bits >> 13)) * (second ? 0x27d4eb2fU : 0xc2b2ae35U) >= threshold_;
  }

 private:
  const int64_t* key_;
  uint64_t site_;
  uint32_t threshold_;
};

struct KeptRows {
  REEL_HOST_DEVICE bool Keeps(int64_t row) const {
    return static_cast<float>(noise.RowKey(row) >> 40) < chances[row] * 0x1p24F;
  }

  DropoutMask noise;
  const float* chances;
};

struct IdDrawer {
  REEL_HOST_DEVICE void operator()(int64_t i) const {
    const int32_t skipped = except != nullptr ? except[i / cols] : -1;
    const auto id =
        static_cast<int32_t>((noise.RowKey(i) >> 32) * (skipped < 0 ? count : count - 1) >> 32);
    ids[i] = skipped >= 0 && id >= skipped ? id + 1 : id;
  }

  DropoutMask noise;
  uint64_t count;
  int64_t cols;
  const int32_t* except;
  int32_t* ids;
};

// y = scale * x where the mask keeps, and 0 elsewhere.
void Drop(CpuContext& context, DropoutMask mask, double scale, const Tensor& x, const Tensor& y);
void Drop(CudaContext& context, DropoutMask mask, double scale, const Tensor& x, const Tensor& y);

// y = x in the rows that the mask keeps, and 0 in the others.
void DropWholeRows(CpuContext& context, KeptRows mask, const Tensor& x, const Tensor& y);
void DropWholeRows(CudaContext& context, KeptRows mask, const Tensor& x, const Tensor& y);

}  // namespace reel::internal
