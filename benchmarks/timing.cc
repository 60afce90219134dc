#include "reel/benchmarks/timing.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <ranges>
#include <thread>
#include <vector>

#include <omp.h>

#include "reel/benchmarks/inputs.h"
#include "reel/core/context.h"
#include "reel/core/graph.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"

namespace reel::bench {
namespace {

constexpr int64_t kRotatedBytes = int64_t{256} << 20;

// The least seconds to spend on the warm-up, and on the samples.
struct Durations {
  double warm_up;
  double samples;
};
// For some milliseconds after memory is allocated or freed, a GPU writes more slowly.
constexpr Durations kBrief = {.warm_up = 0.05, .samples = 0};
// At its limit on power, a GPU's clock swings for some tenths of a second.
constexpr Durations kSustained = {.warm_up = 0.3, .samples = 1};

double MedianMicroseconds(const std::vector<Call>& calls, Durations least = kBrief) {
  constexpr size_t kLeastSamples = 9;
  const auto prepare_all = [&] {
    for (const Call& call : std::views::reverse(calls)) {
      if (call.prepare) call.prepare();
    }
  };
  const auto run_all = [&] {
    for (const Call& call : calls) call.run();
  };
  prepare_all();
  run_all();

  // On a GPU what was prepared stays in its graph's memory. On the CPU a run uses it up.
  const Graph prepare(prepare_all);
  const Graph run(run_all);
  prepare.Replay();
  bool is_prepared = true;
  const auto sample = [&] {
    if (!is_prepared) prepare.Replay();
    is_prepared = CurrentDevice().is_cuda();
    return Context::Current().Time([&] { run.Replay(); });
  };
  for (double spent = 0; spent < least.warm_up;) spent += sample();
  std::vector<double> seconds;
  for (double spent = 0; spent < least.samples || seconds.size() < kLeastSamples;)
    spent += seconds.emplace_back(sample());
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2] * 1e6 / static_cast<double>(calls.size());
}

// After work at its limit on power, a GPU takes a moment to raise its clock again.
void LetCool() { std::this_thread::sleep_for(std::chrono::seconds(1)); }

int64_t PeakBytes(const Call& call) {
  const Context& context = Context::Current();
  if (call.prepare) call.prepare();
  context.TakePeakBytes();
  const int64_t before = context.bytes_in_use();
  call.run();
  return context.TakePeakBytes() - before;
}

// The C library's copy, with a part for each thread.
void CopyOnAllThreads(const Tensor& from, const Tensor& to) {
  const int64_t parts = omp_get_max_threads();
  const std::span source = from.span<const float>();
  const std::span target = to.span<float>();
#pragma omp parallel for
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t begin = std::ssize(source) * part / parts;
    const int64_t end = std::ssize(source) * (part + 1) / parts;
    std::memcpy(&target[begin], &source[begin], (end - begin) * sizeof(float));
  }
}

}  // namespace

Measurement Measure(const Case& timed) {
  std::vector<Call> calls(timed.bytes > 0 ? std::clamp<int64_t>(kRotatedBytes / timed.bytes, 2, 64)
                                          : 2);
  std::ranges::generate(calls, timed.make);
  const int64_t peak_bytes = PeakBytes(calls[0]);
  const double microseconds = MedianMicroseconds(calls, timed.sustained ? kSustained : kBrief);
  if (timed.sustained) LetCool();
  return {microseconds, peak_bytes};
}

// The faster of the platform's copy and a kernel's.
double CopyRate() {
  constexpr int kCalls = 4;
  const Tensor from = RandomTensor({int64_t{1} << 28}, DType::kF32);
  const Tensor to = from.EmptyLike();
  const Call copy = {
      .run = [&] { CurrentDevice().is_cuda() ? to.CopyFrom(from) : CopyOnAllThreads(from, to); }};
  const Call negate = {.run = [&] { Scale(from, -1); }};
  return 2.0 * static_cast<double>(from.bytes()) /
         std::min(MedianMicroseconds({kCalls, copy}), MedianMicroseconds({kCalls, negate}));
}

double MatrixRate() {
  constexpr int kCalls = 4;
  constexpr int64_t kSide = 8192;
  const Tensor square = RandomTensor({kSide, kSide}, DType::kBF16);
  const double microseconds =
      MedianMicroseconds({kCalls, {.run = [&] { ApplyLinear(square, square); }}});
  LetCool();
  return 2.0 * kSide * kSide * kSide / microseconds;
}

}  // namespace reel::bench
