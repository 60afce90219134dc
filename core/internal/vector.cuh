// Typed vector loads and stores, for the kernels that must run at the speed of memory.
//
// Unlike a Pack, a Vector keeps the bits that were loaded and widens an element only when it is
// used. A thread can therefore have many loads in flight, in few registers.
#pragma once

#include <cstring>
#include <numeric>
#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "reel/core/error.h"
#include "reel/core/internal/kernel.h"

namespace reel::internal {

// The bytes of the widest load or store.
constexpr int kVectorBytes = 16;

// Calls `body.operator()<T>()`, with T being float, BFloat16 or Float16 as `tensor` has it.
template <typename Body>
void WithDeviceType(const Tensor& tensor, const Body& body) {
  if (tensor.dtype() == DType::kBF16) {
    body.template operator()<BFloat16>();
  } else if (tensor.dtype() == DType::kF16) {
    body.template operator()<Float16>();
  } else {
    body.template operator()<float>();
  }
}

__device__ inline float Widen(float value) { return value; }
__device__ inline float Widen(BFloat16 value) {
  return __uint_as_float(uint32_t{value.bits} << 16);
}
__device__ inline float Widen(Float16 value) { return __half2float(__ushort_as_half(value.bits)); }

// Two 16-bit values in one register, `low` first in memory.
template <typename T>
__device__ uint32_t NarrowPair(float low, float high) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return *reinterpret_cast<const uint32_t*>(&pair);
  } else {
    const __half2 pair = __floats2half2_rn(low, high);
    return *reinterpret_cast<const uint32_t*>(&pair);
  }
}

// Of two such registers in bf16.
__device__ inline uint32_t MultiplyPairs(uint32_t a, uint32_t b) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0));
  return a;
}

// Whether the caches should keep what an access touches, or give it up before anything else.
enum class Reuse : uint8_t { kLikely, kNone };

// For a tensor that one kernel passes through once. If it is too large for L2 to keep until the
// next kernel, it had better not push out what is used again.
inline Reuse ReuseOf(const Tensor& tensor) {
  constexpr int64_t kMostKeptBytes = int64_t{32} << 20;
  return tensor.defined() && tensor.bytes() > kMostKeptBytes ? Reuse::kNone : Reuse::kLikely;
}

// `kCount` consecutive elements, which fill whole 32-bit words.
template <typename T, int kCount>
class Vector {
 public:
  // Whether vectors that start at multiples of kCount cover the rows of `tensor`, aligned.
  static bool Fits(const Tensor& tensor) {
    if (!tensor.defined()) return true;
    const Extent extent(tensor);
    const auto address = reinterpret_cast<uintptr_t>(tensor.raw());
    return extent.cols % kCount == 0 && (address | extent.stride * sizeof(T)) % sizeof(Piece) == 0;
  }

  // The vector whose element i is `element(i)`, rounded to T.
  template <typename Element>
  __device__ static Vector Generate(const Element& element) {
    Vector vector;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (std::is_same_v<T, float>) {
        vector.words_[i] = __float_as_uint(element(i));
      } else {
        vector.words_[i] = NarrowPair<T>(element(2 * i), element(2 * i + 1));
      }
    }
    return vector;
  }

  __device__ static Vector Load(const T* address, Reuse reuse = Reuse::kLikely) {
    const auto* source = reinterpret_cast<const Piece*>(address);
    Vector vector;
#pragma unroll
    for (int i = 0; i < kWords / kPieceWords; ++i) {
      const Piece piece = reuse == Reuse::kNone ? __ldcs(source + i) : source[i];
      memcpy(vector.words_ + i * kPieceWords, &piece, sizeof(piece));
    }
    return vector;
  }

  __device__ void Store(T* address) const {
    ForEachPiece(address, [](Piece* target, Piece piece) { *target = piece; });
  }

  // To global memory. Beside a branch, the compiler may split the plain store above into words.
  __device__ void Store(T* address, Reuse reuse) const {
    ForEachPiece(address, [&](Piece* target, Piece piece) {
      reuse == Reuse::kNone ? __stcs(target, piece) : __stwb(target, piece);
    });
  }

  // Element by element, in bf16.
  __device__ Vector operator*(const Vector& other) const {
    static_assert(std::is_same_v<T, BFloat16>);
    Vector product;
#pragma unroll
    for (int i = 0; i < kWords; ++i) product.words_[i] = MultiplyPairs(words_[i], other.words_[i]);
    return product;
  }

  // Clears element i if bit i is set. The elements have 16 bits.
  __device__ void ZeroWhere(unsigned bits) {
    static_assert(sizeof(T) == 2);
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if ((bits >> 2 * i & 1) != 0) words_[i] &= 0xffff0000;
      if ((bits >> 2 * i & 2) != 0) words_[i] &= 0x0000ffff;
    }
  }

  __device__ T Stored(int i) const {
    T element;
    if constexpr (std::is_same_v<T, float>) {
      element = __uint_as_float(words_[i]);
    } else {
      element.bits = words_[i / 2] >> (i % 2 * 16);
    }
    return element;
  }

  __device__ float operator[](int i) const { return Widen(Stored(i)); }

 private:
  static constexpr int kBytes = kCount * sizeof(T);
  static constexpr int kWords = kBytes / 4;
  static_assert(kBytes % 4 == 0);
  // What one instruction moves.
  static constexpr int kPieceWords = std::gcd(kWords, kVectorBytes / 4);
  using Piece = std::conditional_t<kPieceWords == 4, uint4,
                                   std::conditional_t<kPieceWords == 2, uint2, uint32_t>>;

  template <typename Put>
  __device__ void ForEachPiece(T* address, const Put& put) const {
#pragma unroll
    for (int i = 0; i < kWords / kPieceWords; ++i) {
      Piece piece;
      memcpy(&piece, words_ + i * kPieceWords, sizeof(piece));
      put(reinterpret_cast<Piece*>(address) + i, piece);
    }
  }

  uint32_t words_[kWords];
};

}  // namespace reel::internal
