// How reel_bench times a case, on the current device. It is the method of bench_kernels.py.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace reel::bench {

// One call of an op, on inputs of its own.
struct Call {
  // Not timed, and optional. It precedes each `run`. Calls are prepared in the reverse of the order
  // in which they run, so that each may hold a scope such as a Tape in between.
  std::function<void()> prepare;
  std::function<void()> run;
};

struct Case {
  std::string name;
  // Each input read once, and each output written once.
  int64_t bytes = 0;
  // Makes a call with fresh inputs.
  std::function<Call()> make;
  // Of the matrix products that the result needs, if those may bound it.
  int64_t flops = 0;
  // Whether it keeps a GPU at its limit on power, and so is timed for longer.
  bool sustained = false;
};

struct Measurement {
  // The median time of a call.
  double microseconds = 0;
  // The most memory that a call had in use beyond its inputs, results included.
  int64_t peak_bytes = 0;
};

// Calls rotate over enough copies of the inputs that no cache holds them, and on a GPU they are
// replayed as one graph, which leaves out the host's work.
Measurement Measure(const Case& timed);

// The bytes that a large copy reads and writes in a microsecond.
double CopyRate();

// The operations that a large product in bf16 does in a microsecond, on a GPU.
double MatrixRate();

}  // namespace reel::bench
