#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "reel/core/tensor.h"

namespace reel {

// A bijection of 64-bit words in which every input bit affects every output bit (SplitMix64's).
constexpr uint64_t MixBits(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Word number `counter` of the random stream named by `key`. A word can key a stream of its own.
constexpr uint64_t RandomBits(uint64_t key, uint64_t counter) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  return MixBits(MixBits(key + kGoldenRatio) + (counter + 1) * kGoldenRatio);
}

// Reads one stream in order. Unlike <random>'s distributions, it does not vary by standard library.
class Random {
 public:
  explicit Random(uint64_t key) : key_(key) {}

  uint64_t Bits() { return RandomBits(key_, counter_++); }
  // In [0, 1).
  double Uniform();
  // With mean 0 and variance 1.
  double Normal();
  // In [0, count).
  int64_t Below(int64_t count);

  template <typename T>
  void Shuffle(std::span<T> values) {
    for (int64_t left = std::ssize(values); left > 1; --left) {
      std::swap(values[left - 1], values[Below(left)]);
    }
  }

 private:
  uint64_t key_;
  uint64_t counter_ = 0;
};

// f32 tensors on the current device, drawn from the current context's stream. They are drawn on the
// host, so a seed gives the same values on every device.
Tensor RandomNormal(const Shape& shape, double deviation = 1);
// In [-bound, bound).
Tensor RandomUniform(const Shape& shape, double bound = 1);

}  // namespace reel
