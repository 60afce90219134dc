// How many threads to use, and tasks for them.
#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

#include "reel/core/internal/cgroups.h"

namespace reel::internal {

// The processes of one job on this machine. Both counts include this one.
struct Company {
  // All of them, which share any quota.
  int processes = 1;
  // Those that may run on this one's cores.
  int neighbours = 1;
};

// The cores that this process may use: those of its affinity mask and its cpuset, and no more than
// its cgroups' quota keeps busy. In company it is its share of them. At least 1.
int UsableCores(Company company = {});

// The same for a mask of `affinity` cores and the given limits.
int CoresWithin(int affinity, const CpuLimits& limits, Company company = {});

// What a count of 0 threads stands for: OMP_NUM_THREADS if that is set, and else OpenMP's default,
// up to UsableCores().
int DefaultThreads();

// Has the calling thread wait for its turn when it is woken on a busy core. Threads that wake each
// other for every small piece of work would otherwise trade the core each time.
void WakeWithoutPreempting();

// The rest is for reading a log. Its threads are not OpenMP's, since they wait for input and for
// each other, and a signal must still get through meanwhile.

// How many to use under the key `threads`, where 0 takes the cores that the process may use.
int ThreadsFor(int64_t threads);

// Calls `task(index)` for each index in [0, count), on up to `threads` threads, of which the
// caller's is one. What a task throws reaches the caller.
void RunTasks(int threads, int64_t count, absl::FunctionRef<void(int64_t)> task);

// The same for pieces of [0, count), with calls of `task(begin, end)`.
void RunInPieces(int threads, int64_t count, absl::FunctionRef<void(int64_t, int64_t)> task);

}  // namespace reel::internal
