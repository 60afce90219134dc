#include "reel/core/internal/cpu_context.h"

#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <functional>
#include <new>
#include <string_view>
#include <vector>

#include <omp.h>
#include <pthread.h>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/core/internal/signals.h"
#include "reel/core/internal/threads.h"

// Null unless the program runs under ThreadSanitizer.
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)
extern "C" [[gnu::weak]] void __tsan_acquire(void* address);
extern "C" [[gnu::weak]] void __tsan_release(void* address);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming)

namespace reel::internal {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::align_val_t kCacheLine{64};

MemorySource HostMemory() {
  return {.name = "cpu",
          .allocate = [](int64_t bytes) { return operator new(bytes, kCacheLine, std::nothrow); },
          .free = [](void* block) { operator delete(block, kCacheLine); }};
}

std::byte* Row(ByteRows rows, int64_t row) {
  return static_cast<std::byte*>(rows.data) + row * rows.pitch;
}

// Covers rows of bytes with calls of `body(row, first byte, bytes)`. Threads take the parts that
// they do in kernels, so that those stay in their caches.
template <typename Body>
void ForEachPiece(const CpuContext& context, int64_t rows, int64_t width, const Body& body) {
  constexpr int64_t kPiece = 16384;
  constexpr int64_t kBytesPerCost = 8;
  const int64_t pieces = CeilDiv(width, kPiece);
  ParallelFor(context, rows * pieces, std::min(width, kPiece) / kBytesPerCost, [&](int64_t index) {
    const int64_t begin = index % pieces * kPiece;
    body(index / pieces, begin, std::min(kPiece, width - begin));
  });
}

}  // namespace

bool UsesAvx512() {
#ifdef __x86_64__
  static const bool uses = [] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): Reel sets none.
    const char* most_bits = std::getenv("REEL_MAX_VECTOR_BITS");
    return (most_bits == nullptr || std::string_view(most_bits) != "256") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw");
  }();
  return uses;
#else
  return false;
#endif
}

CpuContext::CpuContext(const ContextOptions& options)
    : DeviceContext(HostMemory(), options),
      threads_(options.threads > 0 ? options.threads : DefaultThreads()) {
  if (threads_ == 1) return;
  // GCC's OpenMP would wait in a forked child for the parent's threads, so they end before a fork.
  [[maybe_unused]] static const int once =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

// ThreadSanitizer cannot see how OpenMP orders a team's work, and so is told.
[[gnu::no_sanitize("thread")]] void CpuContext::RunOnThreads(
    int64_t count, const std::function<void(int64_t)>& task) const {
  const SignalsHeld signals;
  const bool sanitized = __tsan_acquire != nullptr;
  std::vector<std::exception_ptr> failures(threads_);
  char start = 0;
  char end = 0;
  if (sanitized) __tsan_release(&start);
#pragma omp parallel for schedule(static) num_threads(threads_)
  for (int64_t index = 0; index < count; ++index) {
    if (sanitized) __tsan_acquire(&start);
    try {
      task(index);
    } catch (...) {
      failures[omp_get_thread_num()] = std::current_exception();
    }
    if (sanitized) __tsan_release(&end);
  }
  if (sanitized) __tsan_acquire(&end);
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

std::string CpuContext::Describe() const {
  return "CPU, " + std::to_string(threads_) + (threads_ == 1 ? " thread" : " threads");
}

std::shared_ptr<void> CpuContext::Now() {
  return std::make_shared<Clock::time_point>(Clock::now());
}

double CpuContext::SecondsBetween(void* start, void* end) {
  const auto time = [](void* reading) { return *static_cast<Clock::time_point*>(reading); };
  return std::chrono::duration<double>(time(end) - time(start)).count();
}

void CpuContext::SetBytes(ByteRows target, int64_t rows, int64_t width, uint8_t value) {
  ForEachPiece(*this, rows, width, [&](int64_t row, int64_t begin, int64_t bytes) {
    std::memset(Row(target, row) + begin, value, bytes);
  });
}

void CpuContext::Copy(ByteRows source, ByteRows target, int64_t rows, int64_t width) {
  const auto precedes = [&](ByteRows a, ByteRows b) {
    return std::less_equal()(Row(a, rows - 1) + width, Row(b, 0));
  };
  if (rows > 0 && (precedes(source, target) || precedes(target, source))) {
    ForEachPiece(*this, rows, width, [&](int64_t row, int64_t begin, int64_t bytes) {
      std::memcpy(Row(target, row) + begin, Row(source, row) + begin, bytes);
    });
    return;
  }
  for (int64_t row = 0; row < rows; ++row) std::memmove(Row(target, row), Row(source, row), width);
}

void CpuContext::Upload(void* target, int64_t /*bytes*/, const std::function<void(void*)>& write) {
  write(target);
}

void CpuContext::Download(const void* source, void* host, int64_t bytes) {
  std::memcpy(host, source, bytes);
}

}  // namespace reel::internal
