#pragma once

#include "reel/models/branch.h"
#include "reel/ops/linear/linear.h"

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
