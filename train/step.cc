#include "reel/train/step.h"

#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/handles.h"

namespace reel {
namespace {

internal::Handles HandlesOf(StepInputs& inputs) {
  internal::Handles handles;
  handles.Add(inputs.learning_rate, inputs.noise_key, inputs.batch);
  for (Batch& batch : inputs.more_batches) handles.Add(batch);
  return handles;
}

// One member of each of `rows`, end to end.
Tensor EndToEnd(const std::vector<RowGradient>& rows, Tensor RowGradient::* member) {
  const Tensor& first = rows.front().*member;
  if (rows.size() == 1) return first;
  const int64_t each = first.rows();
  Tensor all = first.EmptyLike(first.shape().WithRows(each * std::ssize(rows)), first.dtype());
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    all.Rows(i * each, (i + 1) * each).CopyFrom(rows[i].*member);
  return all;
}

}  // namespace

TrainingStep::TrainingStep(const LossModule& objective, AdamW& optimizer, StepOptions options)
    : objective_(objective),
      optimizer_(optimizer),
      options_(std::move(options)),
      losses_(Tensor::Empty({kMostPending}, DType::kF32)) {}

void TrainingStep::Queue(StepInputs inputs) {
  Require(pending_ < kMostPending, "TrainingStep", pending_, " losses are waiting to be taken");
  Require(inputs.batch.listed.defined() == (options_.items != nullptr), "TrainingStep",
          "batches with negatives and an optimizer of the items' rows go together");
  const TraceScope trace("step");
  if (buffer_) {
    buffer_->Load(*HandlesOf(inputs));
    RunNext();
  } else {
    RunFirst(std::move(inputs));
  }
  losses_.Rows(pending_, pending_ + 1).CopyFrom(loss_);
  ++pending_;
}

// Eagerly, so that whatever the libraries set up lazily is neither captured nor timed.
void TrainingStep::RunFirst(StepInputs inputs) {
  inputs_ = std::move(inputs);
  buffer_.emplace(*HandlesOf(inputs_));
  Context::Current().TakePeakBytes();
  Compute();
  peak_bytes_ = Context::Current().TakePeakBytes();
}

void TrainingStep::RunNext() {
  const bool profiled = profiler_.runs() < options_.profiled_steps;
  const auto work = [this, profiled] {
    profiled ? profiler_.Run([this] { Compute(); }) : Compute();
  };
  if (options_.graph && !graph_) {
    // The memory of the steps so far, which the last loss holds on to, makes way for the graph's.
    loss_ = {};
    Context::Current().ReleaseCachedMemory();
    graph_.emplace(work);
  }
  graph_ ? graph_->Replay() : work();
  if (!profiled) return;
  profiler_.Collect();
  if (profiler_.runs() == options_.profiled_steps) graph_.reset();
}

std::vector<float> TrainingStep::TakeLosses() {
  const Tensor losses = losses_.Rows(0, std::exchange(pending_, 0)).To(Device::Cpu());
  options_.ranks.Sum(losses);
  return losses.ToVector<float>();
}

void TrainingStep::Compute() {
  const NoiseScope noise(inputs_.noise_key);
  std::vector<RowGradient> parts;
  Tensor loss = Differentiate(inputs_.batch, parts);
  for (const Batch& batch : inputs_.more_batches) loss = loss + Differentiate(batch, parts);

  std::vector<Tensor> gradients = optimizer_.Gradients();
  for (const Tensor& buffer : gradients) options_.ranks.Sum(buffer);
  const RowGradient rows = parts.empty() ? RowGradient() : SumOfRows(parts);
  if (!parts.empty()) gradients.push_back(rows.values);
  if (options_.clip_norm > 0) ClipByNorm(gradients, options_.clip_norm);
  optimizer_.Step(inputs_.learning_rate);
  if (!parts.empty()) options_.items->Step(rows, inputs_.learning_rate);
  loss_ = loss.Reshape({1});
}

Tensor TrainingStep::Differentiate(const Batch& batch, std::vector<RowGradient>& rows) {
  Tape tape;
  optimizer_.Watch(tape);
  const RowAdamW* items = options_.items;
  const Tensor listed_rows = items != nullptr ? items->Rows(batch.listed) : Tensor();
  const bool trains_rows = items != nullptr && !items->frozen();
  if (trains_rows) tape.Watch(listed_rows);
  Tensor loss = objective_(batch, listed_rows).Total();
  tape.Backward(loss);
  if (trains_rows) rows.push_back({batch.listed, tape.GradientOf(listed_rows)});
  return loss;
}

RowGradient TrainingStep::SumOfRows(const std::vector<RowGradient>& rows) const {
  const Ranks& ranks = options_.ranks;
  if (rows.size() == 1 && !ranks.joined()) return rows.front();
  return MergeRows({ranks.Gather(EndToEnd(rows, &RowGradient::ids)),
                    ranks.Gather(EndToEnd(rows, &RowGradient::values))},
                   options_.items->table().rows());
}

}  // namespace reel
