// Explicit vectors for the CPU kernels that must run at the speed of memory, in any float dtype.
//
// Compilers vectorise neither 16-bit conversions nor interleaved taps well, and never bypass the
// cache. A kernel's body is written once over a type of lanes, and ForEachLanes runs it on eight
// columns at a time where the processor has AVX2, and otherwise on one.
#pragma once

#include <array>
#include <utility>

#include "reel/core/internal/cpu_kernel.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>
#define REEL_AVX2 gnu::target("avx2,fma,f16c")
#endif

namespace reel::internal {

// Whether a store goes through the cache, or around it, which spares reading what it overwrites.
enum class Route : uint8_t { kCached, kStreamed };

// For an output that is written in whole rows. Caches would not keep a large one anyway.
inline Route RouteTo(const Tensor& out) {
  constexpr int64_t kMostCachedBytes = int64_t{8} << 20;
  constexpr int64_t kAlignment = 32;
  const auto starts =
      reinterpret_cast<uintptr_t>(out.raw()) | out.row_stride() * SizeOf(out.dtype());
  return out.bytes() > kMostCachedBytes && starts % kAlignment == 0 ? Route::kStreamed
                                                                    : Route::kCached;
}

// Asks for the memory that lies some way past `count` elements. A body spends so many instructions
// on each cache line that the processor does not look far enough ahead by itself.
template <int kCount, typename T>
void PrefetchBeyond(const T* address) {
  constexpr size_t kDistance = 2048;
  constexpr size_t kLine = 64;
  for (size_t offset = 0; offset < kCount * sizeof(T); offset += kLine) {
    // An integer, since it may lie outside any object.
    const uintptr_t ahead = reinterpret_cast<uintptr_t>(address) + kDistance + offset;
    __builtin_prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
  }
}

// The array whose element i is `element.operator()<i>()`.
template <int kCount, typename Element>
auto Unrolled(const Element& element) {
  return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array { element.template operator()<kIndex>()... };
  }(std::make_integer_sequence<int, kCount>());
}

// One column, as a float or a double.
template <typename Real>
struct OneLane {
  static constexpr int kCols = 1;

  static OneLane Of(double value) { return {static_cast<Real>(value)}; }
  template <typename T>
  static OneLane Load(const T* address) {
    return {static_cast<Real>(*address)};
  }
  template <typename T>
  void Store(T* address, Route /*route*/) const {
    *address = static_cast<T>(value);
  }

  OneLane operator+(const OneLane& other) const { return {value + other.value}; }
  OneLane operator*(const OneLane& other) const { return {value * other.value}; }
  OneLane PlusProduct(const OneLane& a, const OneLane& b) const {
    return {value + a.value * b.value};
  }

  // Between the order of memory, which has kWidth values for each column, and one entry for each of
  // those values.
  template <size_t kWidth>
  static std::array<OneLane, kWidth> Deinterleave(const std::array<OneLane, kWidth>& flat) {
    return flat;
  }
  template <size_t kWidth>
  static std::array<OneLane, kWidth> Interleave(const std::array<OneLane, kWidth>& planes) {
    return planes;
  }

  Real value;
};

#ifdef __x86_64__
// Eight columns as floats. 16-bit values round as BFloat16 and Float16 do.
class EightLanes {
 public:
  static constexpr int kCols = 8;

  // Not trivial, so that a build that inlines nothing still passes it in one way everywhere.
  // NOLINTNEXTLINE(modernize-use-equals-default)
  [[REEL_AVX2]] EightLanes(const EightLanes& other) : values_(other.values_) {}
  EightLanes& operator=(const EightLanes&) = default;

  [[REEL_AVX2]] static EightLanes Of(double value) {
    return EightLanes(_mm256_set1_ps(static_cast<float>(value)));
  }

  template <typename T>
  [[REEL_AVX2]] static EightLanes Load(const T* address) {
    if constexpr (std::is_same_v<T, float>) {
      return EightLanes(_mm256_loadu_ps(address));
    } else {
      const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(address));
      return EightLanes(std::is_same_v<T, Float16> ? _mm256_cvtph_ps(bits)
                                                   : _mm256_castsi256_ps(_mm256_slli_epi32(
                                                         _mm256_cvtepu16_epi32(bits), 16)));
    }
  }

  template <typename T>
  [[REEL_AVX2]] void Store(T* address, Route route) const {
    if constexpr (std::is_same_v<T, float>) {
      route == Route::kStreamed ? _mm256_stream_ps(address, values_)
                                : _mm256_storeu_ps(address, values_);
    } else {
      auto* target = reinterpret_cast<__m128i*>(address);
      const __m128i bits = std::is_same_v<T, Float16>
                               ? _mm256_cvtps_ph(values_, _MM_FROUND_TO_NEAREST_INT)
                               : RoundToBFloat16();
      route == Route::kStreamed ? _mm_stream_si128(target, bits) : _mm_storeu_si128(target, bits);
    }
  }

  // These two touch only the first `count` floats, or kCols if that is fewer. The other lanes load
  // as zeros.
  [[REEL_AVX2]] static EightLanes LoadFirst(int64_t count, const float* address) {
    return count >= kCols ? Load(address) : EightLanes(_mm256_maskload_ps(address, First(count)));
  }
  [[REEL_AVX2]] void StoreFirst(int64_t count, float* address) const {
    count >= kCols ? Store(address, Route::kCached)
                   : _mm256_maskstore_ps(address, First(count), values_);
  }

  [[REEL_AVX2]] EightLanes operator+(const EightLanes& other) const {
    return EightLanes(values_ + other.values_);
  }
  [[REEL_AVX2]] EightLanes operator*(const EightLanes& other) const {
    return EightLanes(values_ * other.values_);
  }
  [[REEL_AVX2]] EightLanes PlusProduct(const EightLanes& a, const EightLanes& b) const {
    return EightLanes(_mm256_fmadd_ps(a.values_, b.values_, values_));
  }

  // AVX shuffles cheaply only within the halves of a vector. So these two first give the lower
  // halves all that belongs to columns 0 to 3, and the upper halves the rest.
  template <size_t kWidth>
  static std::array<EightLanes, kWidth> Deinterleave(const std::array<EightLanes, kWidth>& flat) {
    const auto halves =
        Unrolled<kWidth>([&]<int kI>() { return PickHalves<kI, kWidth + kI>(flat); });
    return Unrolled<kWidth>([&]<int kW>() {
      return PickInHalves<kW, kWidth + kW, 2 * kWidth + kW, 3 * kWidth + kW>(halves);
    });
  }

  template <size_t kWidth>
  static std::array<EightLanes, kWidth> Interleave(const std::array<EightLanes, kWidth>& planes) {
    const auto halves = Unrolled<kWidth>([&]<int kI>() {
      constexpr auto kAt = [](int i) { return (4 * kI + i) % kWidth * 4 + (4 * kI + i) / kWidth; };
      return PickInHalves<kAt(0), kAt(1), kAt(2), kAt(3)>(planes);
    });
    return Unrolled<kWidth>([&]<int kI>() {
      constexpr auto kAt = [](int i) { return (2 * kI + i) % kWidth * 2 + (2 * kI + i) / kWidth; };
      return PickHalves<kAt(0), kAt(1)>(halves);
    });
  }

 private:
  [[REEL_AVX2]] explicit EightLanes(const __m256& values) : values_(values) {}

  [[REEL_AVX2]] static __m256i First(int64_t count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }

  // Halves are numbered through the vectors of `from`.
  template <int kLower, int kUpper, typename Vectors>
  [[REEL_AVX2]] static EightLanes PickHalves(const Vectors& from) {
    constexpr int kControl = kLower % 2 | (2 + kUpper % 2) << 4;
    return EightLanes(
        _mm256_permute2f128_ps(from[kLower / 2].values_, from[kUpper / 2].values_, kControl));
  }

  // In each half alike. Its elements are numbered through the same halves of `from`.
  template <int kA, int kB, int kC, int kD, typename Vectors>
  [[REEL_AVX2]] static EightLanes PickInHalves(const Vectors& from) {
    constexpr int kFirst = kA % 4 | kB % 4 << 4;
    constexpr int kSecond = kC % 4 | kD % 4 << 4;
    constexpr int kEvens = 0b10'00'10'00;
    return EightLanes(_mm256_shuffle_ps(
        _mm256_shuffle_ps(from[kA / 4].values_, from[kB / 4].values_, kFirst),
        _mm256_shuffle_ps(from[kC / 4].values_, from[kD / 4].values_, kSecond), kEvens));
  }

  [[REEL_AVX2]] __m128i RoundToBFloat16() const {
    using Words = uint32_t __attribute__((vector_size(sizeof(__m256))));
    const auto bits = reinterpret_cast<Words>(values_);
    const auto is_nan = reinterpret_cast<Words>(_mm256_cmp_ps(values_, values_, _CMP_UNORD_Q));
    const auto words =
        reinterpret_cast<__m256i>(((bits + 0x7fff + (bits >> 16 & 1)) | is_nan) >> 16);
    return _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  }

  __m256 values_;
};

// Sixteen floats, with what a matrix product needs of the above.
class SixteenLanes {
 public:
  static constexpr int kCols = 16;

  // NOLINTNEXTLINE(modernize-use-equals-default)
  [[REEL_AVX512]] SixteenLanes(const SixteenLanes& other) : values_(other.values_) {}
  SixteenLanes& operator=(const SixteenLanes&) = default;

  [[REEL_AVX512]] static SixteenLanes Of(double value) {
    return SixteenLanes(_mm512_set1_ps(static_cast<float>(value)));
  }
  [[REEL_AVX512]] static SixteenLanes Load(const float* address) {
    return SixteenLanes(_mm512_loadu_ps(address));
  }
  [[REEL_AVX512]] void Store(float* address, Route route) const {
    route == Route::kStreamed ? _mm512_stream_ps(address, values_)
                              : _mm512_storeu_ps(address, values_);
  }
  [[REEL_AVX512]] static SixteenLanes LoadFirst(int64_t count, const float* address) {
    return SixteenLanes(_mm512_maskz_loadu_ps(First(count), address));
  }
  [[REEL_AVX512]] void StoreFirst(int64_t count, float* address) const {
    _mm512_mask_storeu_ps(address, First(count), values_);
  }

  [[REEL_AVX512]] SixteenLanes operator+(const SixteenLanes& other) const {
    return SixteenLanes(values_ + other.values_);
  }
  [[REEL_AVX512]] SixteenLanes PlusProduct(const SixteenLanes& a, const SixteenLanes& b) const {
    return SixteenLanes(_mm512_fmadd_ps(a.values_, b.values_, values_));
  }

 private:
  [[REEL_AVX512]] explicit SixteenLanes(const __m512& values) : values_(values) {}

  static __mmask16 First(int64_t count) { return count < kCols ? (1U << count) - 1 : 0xffff; }

  __m512 values_;
};

inline bool HasEightLanes() {
  static const bool has = [] {
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           (features & bit_F16C) != 0;
  }();
  return has;
}

// Returns the columns that it covered. A copy of `body` is one that no store can seem to change.
template <typename Body>
[[REEL_AVX2, gnu::flatten]] int64_t RunEightLanes(int64_t cols, const Body& shared_body) {
  const Body body = shared_body;
  int64_t col = 0;
  for (; col + EightLanes::kCols <= cols; col += EightLanes::kCols)
    body.template operator()<EightLanes>(col);
  return col;
}
#else
inline bool HasEightLanes() { return false; }
#endif

// Covers a row of T's with calls of `body.operator()<Lanes>(col)`. It belongs inside a ParallelFor,
// which orders streamed stores before what follows.
template <typename T, typename Body>
[[gnu::noinline]] void ForEachLanes(int64_t cols, const Body& body) {
  int64_t col = 0;
#ifdef __x86_64__
  if constexpr (!std::is_same_v<T, double>) {
    if (HasEightLanes()) col = RunEightLanes(cols, body);
  }
#endif
  for (; col < cols; ++col) body.template operator()<OneLane<Wide<T>>>(col);
}

}  // namespace reel::internal
