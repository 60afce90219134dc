#include "reel/core/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <ostream>

namespace reel {
namespace {

// `bits` shifted right by `count`, rounded to nearest even.
constexpr uint32_t ShiftRounded(uint32_t bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + ((bits >> count) & 1)) >> count;
}

constexpr uint16_t kSignBit = 0x8000;
constexpr uint16_t kHalfInfinity = 0x7c00;
constexpr uint16_t kHalfLeastNormal = 0x0400;
constexpr uint16_t kQuietNan = 0x7fff;
constexpr uint32_t kExponentBiasGap = (127 - 15) << 23;

uint16_t HalfMagnitude(float magnitude) {
  if (std::isnan(magnitude)) return kQuietNan;
  if (magnitude >= 65520.0F) return kHalfInfinity;
  if (magnitude < 0x1p-14F) return static_cast<uint16_t>(std::nearbyint(magnitude * 0x1p24F));
  return ShiftRounded(std::bit_cast<uint32_t>(magnitude) - kExponentBiasGap, 13);
}

float FloatMagnitude(uint32_t half) {
  if (half > kHalfInfinity) return std::numeric_limits<float>::quiet_NaN();
  if (half == kHalfInfinity) return std::numeric_limits<float>::infinity();
  if (half < kHalfLeastNormal) return static_cast<float>(half) * 0x1p-24F;
  return std::bit_cast<float>((half << 13) + kExponentBiasGap);
}

}  // namespace

std::string_view Name(DType dtype) {
  static constexpr std::array kNames = {"f32", "bf16", "f16", "f64", "u8", "i32", "i64"};
  return kNames.at(static_cast<size_t>(dtype));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << Name(dtype); }

Float16::Float16(float value)
    : bits(HalfMagnitude(std::abs(value)) | (std::signbit(value) ? kSignBit : 0)) {}

Float16::operator float() const {
  const float magnitude = FloatMagnitude(bits & ~kSignBit);
  return (bits & kSignBit) != 0 ? -magnitude : magnitude;
}

}  // namespace reel
