#pragma once

#include <cstdint>
#include <cstring>
#include <iosfwd>
#include <string_view>
#include <type_traits>

// Marks a function that kernels on both devices may call.
#ifdef __CUDACC__
#define REEL_HOST_DEVICE __host__ __device__
#else
#define REEL_HOST_DEVICE
#endif

// CUDA's own 16-bit types, as which a tensor's elements may be read too.
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
struct __half;         // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace reel {

// The type of a tensor's elements. f64 is for checking gradients, and computes on the CPU only.
enum class DType : uint8_t { kF32, kBF16, kF16, kF64, kU8, kI32, kI64 };

constexpr int64_t SizeOf(DType dtype) {
  switch (dtype) {
    case DType::kU8:
      return 1;
    case DType::kBF16:
    case DType::kF16:
      return 2;
    case DType::kF32:
    case DType::kI32:
      return 4;
    case DType::kF64:
    case DType::kI64:
      break;
  }
  return 8;
}

constexpr bool IsFloat(DType dtype) { return dtype <= DType::kF64; }

// The dtype in which values of `dtype` are summed.
constexpr DType SumType(DType dtype) { return dtype == DType::kF64 ? DType::kF64 : DType::kF32; }

std::string_view Name(DType dtype);
std::ostream& operator<<(std::ostream& out, DType dtype);

// Storage for the two 16-bit formats. They convert, rounding to nearest even, and do no arithmetic.
// BFloat16 converts in CUDA kernels too.
struct BFloat16 {
  BFloat16() = default;
  REEL_HOST_DEVICE explicit BFloat16(float value) {
    uint32_t wide = 0;
    std::memcpy(&wide, &value, sizeof(wide));
    const bool is_nan = (wide & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>(is_nan ? 0x7fff : (wide + 0x7fff + ((wide >> 16) & 1)) >> 16);
  }
  REEL_HOST_DEVICE explicit operator float() const {
    const uint32_t wide = uint32_t{bits} << 16;
    float value = 0;
    std::memcpy(&value, &wide, sizeof(value));
    return value;
  }

  uint16_t bits;
};

struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  explicit operator float() const;

  uint16_t bits;
};

template <typename T>
constexpr DType DTypeOf() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return DType::kF32;
  } else if constexpr (std::is_same_v<Plain, BFloat16> || std::is_same_v<Plain, __nv_bfloat16>) {
    return DType::kBF16;
  } else if constexpr (std::is_same_v<Plain, Float16> || std::is_same_v<Plain, __half>) {
    return DType::kF16;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return DType::kF64;
  } else if constexpr (std::is_same_v<Plain, uint8_t>) {
    return DType::kU8;
  } else if constexpr (std::is_same_v<Plain, int32_t>) {
    return DType::kI32;
  } else {
    static_assert(std::is_same_v<Plain, int64_t>, "not the element type of any tensor");
    return DType::kI64;
  }
}

}  // namespace reel
