#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "reel/autograd/module.h"
#include "reel/autograd/tape.h"
#include "reel/ops/adamw/adamw.h"

namespace reel {

// Parameters that share their options, as `Matching` and `Except` pick them.
struct ParameterGroup {
  std::vector<Parameter> parameters;
  AdamWOptions options;
};

// Adam with decoupled weight decay. All of its state, the step count too, is on the device, so a
// step can be replayed in a Graph.
//
//   Tape tape;
//   optimizer.Watch(tape);
//   tape.Backward(Loss(model));
//   optimizer.Step(1e-3);
//
// The gradients of all backward passes since the last step add up. In a Graph, those of that graph
// do.
class AdamW {
 public:
  // The parameters must be f32 and on the current device. They are updated where they are, by one
  // launch, and those that share their elements count as one. Any that are left out stay as they
  // are.
  AdamW(Module& module, const AdamWOptions& options) : AdamW(module.Parameters(), options) {}
  AdamW(const std::vector<Parameter>& parameters, const AdamWOptions& options)
      : AdamW(std::vector<ParameterGroup>{{parameters, options}}) {}
  explicit AdamW(const std::vector<ParameterGroup>& groups);
  AdamW(const AdamW&) = delete;
  AdamW& operator=(const AdamW&) = delete;

  // Has `tape` put each parameter's gradient where Step reads it. In bf16 it also rounds the
  // parameters that are no tables for the tape's ops, all in one launch.
  void Watch(Tape& tape) const;

  // The buffers that hold the gradients, for ClipByNorm or a sum over ranks.
  std::vector<Tensor> Gradients() const;
  // Forgets the backward passes since the last step, in place of taking one.
  void DiscardGradients() const;
  // The parameters for which no backward pass has had a gradient yet.
  std::vector<std::string> Unreached() const;

  // `learning_rate` is one f32 on the device. It throws if no backward pass has given it gradients.
  void Step(const Tensor& learning_rate);
  void Step(double learning_rate) {
    Step(Tensor::Full({}, learning_rate, DType::kF32, steps_.device()));
  }

  // "steps", and "means.NAME" and "squares.NAME" for each parameter. They share its memory.
  TensorMap State() const { return state_; }

 private:
  // All of one storage that has parameters in it.
  struct Watched {
    std::string name;
    Tensor value;
    std::shared_ptr<GradientTotal> gradient;
    // In the flat buffers.
    int64_t offset = 0;
    bool is_rounded = false;
  };

  std::vector<Watched> watched_;
  std::vector<std::shared_ptr<const ParameterHold>> holds_;
  AdamWPlan plan_;
  Tensor gradients_;
  Tensor means_;
  Tensor squares_;
  // How much of those lies before the tables.
  int64_t rounded_size_ = 0;
  Tensor steps_;
  TensorMap state_;
  // Context::capture, at the latest Watch.
  mutable std::atomic<int64_t> capture_ = 0;
};

// Copies a saved state into an optimizer's State(). Unless it fits exactly, nothing changes.
absl::Status CopyState(const TensorMap& from, const TensorMap& to);

}  // namespace reel
