#include "reel/core/random.h"

#include <cmath>
#include <numbers>

#include "reel/core/context.h"
#include "reel/core/error.h"

namespace reel {
namespace {

template <typename Draw>
Tensor Generate(const Shape& shape, const Draw& draw) {
  Random& random = Context::Current().random();
  const Tensor host = Tensor::Empty(shape, DType::kF32, Device::Cpu());
  for (float& value : host.span<float>()) value = static_cast<float>(draw(random));
  return host.To(CurrentDevice());
}

}  // namespace

double Random::Uniform() { return static_cast<double>(Bits() >> 11) * 0x1p-53; }

double Random::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

int64_t Random::Below(int64_t count) {
  Require(count > 0, "Random", "cannot choose among ", count, " values");
  return static_cast<int64_t>(Bits() % static_cast<uint64_t>(count));
}

Tensor RandomNormal(const Shape& shape, double deviation) {
  return Generate(shape, [&](Random& random) { return deviation * random.Normal(); });
}

Tensor RandomUniform(const Shape& shape, double bound) {
  return Generate(shape, [&](Random& random) { return bound * (2 * random.Uniform() - 1); });
}

}  // namespace reel
