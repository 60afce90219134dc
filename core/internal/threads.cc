#include "reel/core/internal/threads.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <future>
#include <vector>

#include <omp.h>
#include <pthread.h>

namespace reel::internal {

int UsableCores(Company company) {
  // Read once, since every thread makes a context of its own.
  static const CpuLimits limits = Cgroups().Cpu();
  // OpenMP has the affinity mask from before it bound any thread.
  return CoresWithin(omp_get_num_procs(), limits, company);
}

int CoresWithin(int affinity, const CpuLimits& limits, Company company) {
  const double by_place = std::min<double>(affinity, limits.cpuset) / company.neighbours;
  const double by_time = std::ceil(limits.quota) / company.processes;
  return std::max(static_cast<int>(std::min(by_place, by_time)), 1);
}

int DefaultThreads() {
  const char* chosen =
      std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): Reel sets none.
  if (chosen != nullptr && *chosen != '\0') return omp_get_max_threads();
  return std::min(omp_get_max_threads(), UsableCores());
}

void WakeWithoutPreempting() {
  const sched_param none = {};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
}

int ThreadsFor(int64_t threads) {
  // More would only wait for the input, each with its own buffers.
  constexpr int64_t kMostThreads = 32;
  return static_cast<int>(std::min(threads > 0 ? threads : DefaultThreads(), kMostThreads));
}

void RunTasks(int threads, int64_t count, absl::FunctionRef<void(int64_t)> task) {
  std::atomic<int64_t> next = 0;
  const auto work = [&] {
    for (int64_t index = next++; index < count; index = next++) task(index);
  };
  std::vector<std::future<void>> others;
  while (std::ssize(others) + 1 < std::min<int64_t>(threads, count))
    others.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& other : others) other.get();
}

void RunInPieces(int threads, int64_t count, absl::FunctionRef<void(int64_t, int64_t)> task) {
  constexpr int64_t kLeastPiece = 256;
  constexpr int64_t kPiecesPerThread = 16;
  const int64_t pieces = std::min(count / kLeastPiece + 1, threads * kPiecesPerThread);
  RunTasks(threads, pieces,
           [&](int64_t piece) { task(count * piece / pieces, count * (piece + 1) / pieces); });
}

}  // namespace reel::internal
