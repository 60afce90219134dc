#include "reel/core/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/cpu_kernel.h"

namespace reel {
namespace {

// How many values a thread draws at a time.
constexpr int64_t kRun = 1024;

// A normal value from two uniform ones, by Box and Muller.
double NormalOf(double first, double second) {
  return std::sqrt(-2 * std::log(1 - first)) * std::cos(2 * std::numbers::pi * second);
}

// These two vectorise. The first is within 1e-13 of the result's size, and the second within 1e-13.
double RoughLog(double x) {
  constexpr auto kLeast = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  const uint64_t twos = (std::bit_cast<uint64_t>(x) - kLeast) >> 52 << 52;
  const auto rest = std::bit_cast<double>(std::bit_cast<uint64_t>(x) - twos);
  const double ratio = (rest - 1) / (rest + 1);
  double series = 0;
#pragma GCC unroll 8
  for (int power = 15; power > 0; power -= 2) series = series * (ratio * ratio) + 2.0 / power;
  return (static_cast<int32_t>(twos >> 32) >> 20) * std::numbers::ln2 + ratio * series;
}

double RoughCosOfTurns(double turns) {
  const double x = 2 * std::numbers::pi * (std::abs(turns - 0.5) - 0.25);
  double series = 1;
#pragma GCC unroll 8
  for (int power = 17; power > 1; power -= 2)
    series = 1 - series * (x * x * (1.0 / (power * (power - 1))));
  return x * series;
}

// deviation * random.Normal(), rounded to f32, for a run. The rough functions nearly always settle
// how a value rounds, and the library's are called for the few that they leave in doubt.
void DrawNormals(Random random, double deviation, std::span<float> values) {
  std::array<double, kRun> firsts;
  std::array<double, kRun> seconds;
  for (size_t i = 0; i < values.size(); ++i) {
    firsts[i] = random.Uniform();
    seconds[i] = random.Uniform();
  }
#pragma omp simd
  for (size_t i = 0; i < values.size(); ++i) {
    constexpr double kDoubt = 1e-12;
    const double radius = deviation * std::sqrt(-2 * RoughLog(1 - firsts[i]));
    const double cosine = RoughCosOfTurns(seconds[i]);
    const auto low = static_cast<float>(radius * (cosine - kDoubt));
    const auto high = static_cast<float>(radius * (cosine + kDoubt));
    values[i] = low == high ? low : std::numeric_limits<float>::quiet_NaN();
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isnan(values[i]))
      values[i] = static_cast<float>(deviation * NormalOf(firsts[i], seconds[i]));
  }
}

// Calls `draw(random, run)` for each run of `values`, on all threads. A value takes `words` words
// of the current context's stream, which says where each run starts in it.
template <typename Draw>
void Fill(std::span<float> values, int words, const Draw& draw) {
  Random& random = Context::Current().random();
  const auto size_of = [&](int64_t run) { return std::min(kRun, std::ssize(values) - run * kRun); };
  std::vector<Random> starts;
  for (int64_t run = 0; run * kRun < std::ssize(values); ++run) {
    starts.push_back(random);
    // As the words are not used, this compiles to one addition.
    for (int64_t left = words * size_of(run); left > 0; --left) random.Bits();
  }
  const auto& host = static_cast<internal::CpuContext&>(Context::For(Device::Cpu()).backend());
  internal::ParallelFor(host, std::ssize(starts), kRun, [&](int64_t run) {
    draw(starts[run], values.subspan(run * kRun, size_of(run)));
  });
}

template <typename Draw>
Tensor Generate(const Shape& shape, int words, const Draw& draw) {
  // What the host holds at a time of a GPU's tensor.
  constexpr int64_t kSlab = 1 << 22;
  const Tensor values = Tensor::Empty({shape.size()}, DType::kF32);
  for (int64_t first = 0; first < values.size(); first += kSlab) {
    const Tensor slab = values.Rows(first, std::min(first + kSlab, values.size()));
    const bool uploads = slab.device().is_cuda();
    const Tensor host = uploads ? Tensor::Empty(slab.shape(), DType::kF32, Device::Cpu()) : slab;
    Fill({host.data<float>(), static_cast<size_t>(host.size())}, words, draw);
    if (uploads) slab.CopyFrom(host);
  }
  return values.Reshape(shape);
}

}  // namespace

double Random::Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

double Random::Normal() {
  const double first = Uniform();
  return NormalOf(first, Uniform());
}

int64_t Random::Below(int64_t count) {
  Require(count > 0, "Random", "cannot choose among ", count, " values");
  return static_cast<int64_t>(Bits() % static_cast<uint64_t>(count));
}

Tensor RandomNormal(const Shape& shape, double deviation) {
  return Generate(
      shape, 2, [&](Random random, std::span<float> run) { DrawNormals(random, deviation, run); });
}

Tensor RandomUniform(const Shape& shape, double bound) {
  return Generate(shape, 1, [&](Random random, std::span<float> run) {
    for (float& value : run) value = static_cast<float>(bound * (2 * random.Uniform() - 1));
  });
}

}  // namespace reel
