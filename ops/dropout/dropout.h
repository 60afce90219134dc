#pragma once

#include "reel/autograd/module.h"
#include "reel/ops/lazy/lazy.h"

namespace reel {

// Inside a NoiseScope, zeroes each element with probability `rate`, in [0, 1), and scales the rest
// by 1 / (1 - rate). Outside one, returns x. The mask is never stored: the backward pass draws it
// again, and it is the same on every device.
Tensor ApplyDropout(const Tensor& x, double rate);

// Inside a NoiseScope, keeps each whole row of a matrix as it is with its own chance, [rows, 1],
// and zeroes the others. Outside one, it gives the mean of that: x times the chances.
Tensor DropRows(const Tensor& x, const Tensor& chances);

// i32 ids that are uniform in [0, count), on the current device. They are drawn as dropout's masks
// are, and so anew in each replay of a graph. It throws outside a NoiseScope. With i32 `except`
// [rows], no row of the result has its id among those.
Tensor DrawIds(const Shape& shape, int64_t count, const Tensor& except = {});

class Dropout : public Module {
 public:
  explicit Dropout(double rate) : rate_(rate) {}

  Tensor operator()(const Tensor& x) const { return ApplyDropout(x, rate_); }
  Jagged operator()(const Jagged& x) const { return x.With((*this)(x.values())); }
  Lazy operator()(Lazy x) const { return ApplyDropout(std::move(x), rate_); }

 private:
  void Declare(Members& /*members*/) override {}

  double rate_;
};

}  // namespace reel
