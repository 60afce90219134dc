#pragma once

#include "reel/models/branch.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"
#include "reel/ops/sequence/sequence.h"

// A gated linear recurrence. Each event decides how much of the state to keep, and what to put in.
class Recurrence : public reel::Branch {
 public:
  struct Config {
    int64_t state = 64;

    void Declare(reel::Keys keys) {
      keys.Add("state", state, {1, 4096}, "The width of the state.");
    }
  };

  Recurrence(const reel::ModelConfig& model, const Config& config)
      : state_(config.state),
        expand_({.in = model.dim, .out = 3 * state_}),
        project_({.in = state_, .out = model.dim}) {}

  reel::Jagged Forward(const reel::Jagged& x) const override { return Run(x, {}); }

  std::optional<reel::BranchCache> NewCache(int64_t slots, reel::DType dtype) const override {
    return reel::BranchCache{reel::Tensor::Zeros({slots, state_}, SumType(dtype))};
  }
  reel::Jagged Continue(const reel::Jagged& x, const reel::BranchCache& cache,
                        const reel::StreamPlaces& places) const override {
    return Run(x, {cache[0], places.slots, places.starts, places.provisional});
  }

 private:
  reel::Jagged Run(const reel::Jagged& x, const reel::ScanCache& cache) const {
    const auto [forget, value, gate] = expand_(LayerNorm(x)).Split<3>();
    const reel::Jagged kept = Sigmoid(forget + 2);
    return x + project_(Silu(gate) * GatedScan(kept, (1 - kept) * value, cache));
  }

  void Declare(reel::Members& members) override {
    members.Add("expand", expand_);
    members.Add("project", project_);
  }

  int64_t state_;
  reel::Linear expand_;
  reel::Linear project_;
};
