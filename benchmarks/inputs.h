// The inputs of reel_bench's cases, on the current device.
#pragma once

#include <cstdint>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::bench {

// Normal values. They repeat with a long period, which makes gigabytes of them quick.
Tensor RandomTensor(const Shape& shape, DType dtype);

// i64, uniform in [0, vocab).
Tensor RandomTokens(const Shape& shape, int64_t vocab);

// i64 [rows]. Event i comes 1 + i * 104729 % 7200 seconds after event i - 1.
Tensor RisingTimes(int64_t rows);

// Sequence b has 1 + b * 7919 % longest rows.
std::vector<int64_t> JaggedLengths(int64_t batch, int64_t longest);

// Lengths that add up to `rows`, drawn from 1 to `longest` with a chance in proportion to 1 /
// length. Every call gives the same ones.
std::vector<int64_t> ZipfLengths(int64_t rows, int64_t longest);

}  // namespace reel::bench
