// The loops that CPU kernels are written with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "reel/core/internal/cpu_context.h"
#include "reel/core/internal/kernel.h"
#include "reel/core/kernel.h"

namespace reel::internal {

// Calls `body.operator()<T>()`, with T being the type that `dtype` is summed in: float or double.
template <typename Body>
void WithFloatType(DType dtype, const Body& body) {
  if (dtype == DType::kF64) {
    body.template operator()<double>();
  } else {
    body.template operator()<float>();
  }
}

// The same with the type that it is stored in.
template <typename Body>
void WithStorageType(DType dtype, const Body& body) {
  if (dtype == DType::kBF16) {
    body.template operator()<BFloat16>();
  } else if (dtype == DType::kF16) {
    body.template operator()<Float16>();
  } else {
    WithFloatType(dtype, body);
  }
}

#ifdef __x86_64__
#define REEL_AVX512 gnu::target("avx512f,avx512vl,avx512dq,avx512bw,avx2,fma,f16c")

// Flattening compiles `body`, and all that it calls, again for AVX2 and for AVX-512.
template <typename Body>
[[gnu::target("avx2,fma"), gnu::flatten]] void RunWithAvx2(const Body& body, int64_t begin,
                                                           int64_t end) {
  for (int64_t index = begin; index < end; ++index) body(index);
  __builtin_ia32_sfence();  // for any stores that went around the cache
}

template <typename Body>
[[REEL_AVX512, gnu::flatten]] void RunWithAvx512(const Body& body, int64_t begin, int64_t end) {
  for (int64_t index = begin; index < end; ++index) body(index);
  __builtin_ia32_sfence();
}
#endif

template <typename Body>
void RunVectorized(const Body& body, int64_t begin, int64_t end) {
#ifdef __x86_64__
  if (UsesAvx512()) return RunWithAvx512(body, begin, end);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    RunWithAvx2(body, begin, end);
    return;
  }
#endif
  for (int64_t index = begin; index < end; ++index) body(index);
}

// One of the `parts` ranges of nearly equal size that make up [0, count).
inline RowRange EvenPart(int64_t count, int64_t parts, int64_t part) {
  return {count * part / parts, count * (part + 1) / parts};
}

// Calls `body(index)` for each index in [0, count), on the context's threads and with the widest
// vectors that the processor has. `cost` is roughly how many elements a call touches: small loops
// stay on one thread. What `body` throws reaches the caller.
template <typename Body>
void ParallelFor(const CpuContext& context, int64_t count, int64_t cost, const Body& body) {
  constexpr int64_t kLeastWorkPerChunk = 8192;
  constexpr int64_t kMostChunksPerThread = 4;
  const int64_t chunks = std::min(
      {count, count * cost / kLeastWorkPerChunk, context.threads() * kMostChunksPerThread});
  if (chunks <= 1 || context.threads() == 1) {
    RunVectorized(body, 0, count);
    return;
  }
  context.RunOnThreads(chunks, [&](int64_t chunk) {
    const RowRange indices = EvenPart(count, chunks, chunk);
    RunVectorized(body, indices.begin, indices.end);
  });
}

// Covers a matrix with calls of `body(row, begin, end)`, cutting up long rows so that a vector is
// shared among threads too.
template <typename Body>
void ForEachRun(const CpuContext& context, const Extent& extent, const Body& body) {
  constexpr int64_t kLongestRun = 4096;
  const int64_t runs = CeilDiv(extent.cols, kLongestRun);
  ParallelFor(context, extent.rows * runs, std::min(extent.cols, kLongestRun), [&](int64_t index) {
    const int64_t row = runs == 1 ? index : index / runs;
    const int64_t begin = (index - row * runs) * kLongestRun;
    body(row, begin, std::min(begin + kLongestRun, extent.cols));
  });
}

// Asks for `count` elements that are about to be read. Always inlined: GCC finds no effect in a
// function that only prefetches, and drops the calls to it.
template <typename T>
[[gnu::always_inline]] inline void Prefetch(const T* values, int64_t count) {
  constexpr int64_t kPerLine = 64 / sizeof(T);
  for (int64_t i = 0; i < count; i += kPerLine) __builtin_prefetch(values + i);
}

// target += factor * source.
template <typename T>
void AddScaled(const T* source, T factor, int64_t count, T* target) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] += factor * source[i];
}

// target = factor * source.
template <typename T>
void CopyScaled(const T* source, T factor, int64_t count, T* target) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) target[i] = factor * source[i];
}

// The sum of `term(i)` over [0, count). An OpenMP reduction would add up its lanes one after
// another, which takes longer than all the rest of a short row.
template <typename Term>
auto SumOfTerms(int64_t count, const Term& term) {
  constexpr int kLanes = 16;
  decltype(term(0)) sums[kLanes] = {};
  decltype(term(0)) rest = 0;
  const int64_t whole = count / kLanes * kLanes;
  for (int64_t first = 0; first < whole; first += kLanes) {
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) sums[i] += term(first + i);
  }
  for (int64_t i = whole; i < count; ++i) rest += term(i);
#pragma omp simd
  for (int i = 0; i < 4; ++i) sums[i] = (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]);
  return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest;
}

template <typename T>
T Dot(const T* a, const T* b, int64_t count) {
  return SumOfTerms(count, [=](int64_t i) { return a[i] * b[i]; });
}

// The largest of `values`, or -inf if there are none.
template <typename T>
T Largest(const T* values, int64_t count) {
  T largest = -kInfinity<T>;
#pragma omp simd reduction(max : largest)
  for (int64_t i = 0; i < count; ++i) largest = values[i] > largest ? values[i] : largest;
  return largest;
}

// Replaces each value by exp(scale * value - shift), and returns their sum.
template <typename T>
T Exponentiate(T* values, int64_t count, T scale, T shift) {
  T sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t i = 0; i < count; ++i) {
    values[i] = Exp(scale * values[i] - shift);
    sum += values[i];
  }
  return sum;
}

template <typename T>
void Rescale(T* values, int64_t count, T factor) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) values[i] *= factor;
}

}  // namespace reel::internal
