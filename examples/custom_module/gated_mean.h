#pragma once

#include "reel/models/branch.h"
#include "reel/ops/linear/linear.h"

// Row i of the result is the mean of its sequence's rows up to and including i. On the CPU only.
reel::Jagged RunningMean(const reel::Jagged& x);

// Lets each row take what it wants from the mean of its history.
class GatedMean : public reel::Branch {
 public:
  explicit GatedMean(int64_t dim)
      : gate_({.in = dim, .out = dim}), project_({.in = dim, .out = dim}) {}

  reel::Jagged Forward(const reel::Jagged& x) const override;

 private:
  void Declare(reel::Members& members) override {
    members.Add("gate", gate_);
    members.Add("project", project_);
  }

  reel::Linear gate_;
  reel::Linear project_;
};
