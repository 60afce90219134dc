#include "reel/train/adamw.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/flat_buffer.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/core/internal/whole.h"
#include "reel/core/profile.h"

namespace reel {
namespace {

struct GroupedParameter : Parameter {
  int32_t group = 0;
};

// The parameters in one storage. No two share an element.
struct Occupants {
  // Passes over one that is tied to an earlier one, which is no smaller.
  void Add(const GroupedParameter& parameter) {
    const Layout& layout = parameter.value->layout();
    for (const GroupedParameter& earlier : parameters) {
      if (!MayOverlap(earlier.value->layout(), layout)) continue;
      Require(earlier.value->size() == whole.size() || earlier.value->layout() == layout, "AdamW",
              earlier.name, " and ", parameter.name,
              " share only some of their elements; declare the tensor that both look into");
      Require(earlier.group == parameter.group && earlier.frozen == parameter.frozen, "AdamW",
              earlier.name, " and ", parameter.name,
              " share their elements, but not their options");
      return;
    }
    parameters.push_back(parameter);
    if (!parameter.frozen) trained += parameter.value->size();
  }

  Tensor whole;
  bool is_table = false;
  int64_t trained = 0;
  std::vector<GroupedParameter> parameters;
};

// Those with anything to train. The tables come last.
std::vector<Occupants> ByStorage(const std::vector<ParameterGroup>& groups) {
  std::vector<GroupedParameter> all;
  for (int32_t group = 0; group < std::ssize(groups); ++group) {
    for (const Parameter& parameter : groups[group].parameters) all.push_back({parameter, group});
  }
  std::ranges::stable_sort(all, std::greater(),
                           [](const Parameter& one) { return one.value->size(); });
  std::vector<Occupants> storages;
  std::unordered_map<const Storage*, size_t> places;
  for (const GroupedParameter& parameter : all) {
    const Tensor& value = *parameter.value;
    Require(parameter.frozen || (value.dtype() == DType::kF32 &&
                                 value.device() == CurrentDevice() && !value.read_only()),
            "AdamW", parameter.name, " must be writable f32 on ", CurrentDevice(), ", got ", value);
    const auto [place, is_new] = places.try_emplace(value.storage().get(), storages.size());
    if (is_new) storages.push_back({internal::WholeOf(value), parameter.is_table});
    storages[place->second].Add(parameter);
  }
  std::erase_if(storages, [](const Occupants& storage) {
    return std::ranges::all_of(storage.parameters, &Parameter::frozen);
  });
  std::ranges::stable_sort(storages, {}, &Occupants::is_table);
  return storages;
}

// `offset` is that of its storage.
void AddRuns(const GroupedParameter& parameter, int64_t offset, std::vector<AdamWRun>& runs) {
  const Tensor& value = *parameter.value;
  for (int64_t row = 0; row < (value.contiguous() ? 1 : value.rows()); ++row) {
    const Tensor run = value.contiguous() ? value : value.Rows(row, row + 1);
    runs.push_back({run, offset + run.layout().offset, parameter.group, value.rank() > 1});
  }
}

}  // namespace

absl::Status CopyState(const TensorMap& from, const TensorMap& to) {
  for (const auto& [name, own] : to) {
    const auto given = from.find(name);
    if (given == from.end() || given->second.shape() != own.shape() ||
        given->second.dtype() != own.dtype())
      return internal::BadInput("the optimizer's state has no ", own.dtype(), own.shape(),
                                " named ", name);
  }
  if (from.size() != to.size())
    return internal::BadInput("the optimizer's state is for more parameters");
  for (const auto& [name, own] : to) own.CopyFrom(from.at(name));
  return absl::OkStatus();
}

AdamW::AdamW(const std::vector<ParameterGroup>& groups)
    : steps_(Tensor::Zeros({}, DType::kI64)), state_({{"steps", steps_}}) {
  std::vector<Occupants> storages = ByStorage(groups);
  std::vector<Tensor*> wholes(storages.size());
  std::ranges::transform(storages, wholes.begin(), [](Occupants& one) { return &one.whole; });
  const auto flat = [&] { return internal::FlatBufferFor(wholes, DType::kF32, steps_.device()); };
  const internal::FlatBuffer gradients = flat();
  const internal::FlatBuffer means = flat();
  const internal::FlatBuffer squares = flat();
  gradients_ = gradients.whole;
  means_ = means.whole;
  squares_ = squares.whole;

  std::vector<AdamWRun> runs;
  for (size_t i = 0; i < storages.size(); ++i) {
    const auto& [whole, is_table, trained, parameters] = storages[i];
    const int64_t offset = gradients.parts[i].data<float>() - gradients_.data<float>();
    watched_.push_back({.name = parameters.front().name,
                        .value = whole,
                        .gradient = std::make_shared<GradientTotal>(gradients.parts[i]),
                        .offset = offset,
                        .is_rounded = !is_table && trained == whole.size()});
    if (!is_table) rounded_size_ = offset + whole.size();
    for (const GroupedParameter& parameter : parameters) {
      if (parameter.frozen) continue;
      AddRuns(parameter, offset, runs);
      state_["means." + parameter.name] = means.parts[i].View(parameter.value->layout());
      state_["squares." + parameter.name] = squares.parts[i].View(parameter.value->layout());
    }
  }
  std::vector<AdamWOptions> options;
  for (const ParameterGroup& group : groups) {
    options.push_back(group.options);
    for (const Parameter& parameter : group.parameters) {
      if (!parameter.frozen) holds_.push_back(parameter.value->Hold(parameter.name));
    }
  }
  plan_ = AdamWPlan(std::move(runs), options);
}

void AdamW::Watch(Tape& tape) const {
  const Context& context = Context::For(steps_.device());
  // A graph would add to the same earlier gradients in every replay.
  if (capture_.exchange(context.capture()) != context.capture()) DiscardGradients();
  for (const auto& hold : holds_) hold->RequireInPlace();
  for (const Watched& one : watched_) tape.Watch(one.value, one.gradient);
  if (context.precision() == DType::kF32) return;

  const TraceScope trace("RoundWeights");
  const Tensor rounded = steps_.EmptyLike({rounded_size_}, context.precision());
  plan_.CopyValuesTo(rounded);
  for (const Watched& one : watched_) {
    if (one.is_rounded)
      tape.hooks().OfferRounded(one.value, rounded.Rows(one.offset, one.offset + one.value.size()));
  }
}

std::vector<Tensor> AdamW::Gradients() const {
  // To tapes the buffer and its parts are separate tensors.
  for (const Watched& one : watched_) gradients_.MarkChanged(one.gradient->sum);
  return {gradients_};
}

void AdamW::DiscardGradients() const {
  for (const Watched& one : watched_) one.gradient->passes = 0;
}

std::vector<std::string> AdamW::Unreached() const {
  std::vector<std::string> names;
  for (const Watched& one : watched_) {
    if (!one.gradient->reached) names.push_back(one.name);
  }
  std::ranges::sort(names);
  return names;
}

void AdamW::Step(const Tensor& learning_rate) {
  // The host does not see the backward passes that a graph replays.
  const bool replayed = capture_ != 0 && capture_ != Context::For(steps_.device()).capture();
  Require(replayed || std::ranges::all_of(
                          watched_, [](const Watched& one) { return one.gradient->passes > 0; }),
          "AdamW",
          "there are no new gradients; call Watch on a tape, and its Backward, before each Step");
  for (const Watched& one : watched_) one.value.MarkChanged(one.gradient->sum);
  plan_.Update(learning_rate, steps_, gradients_, means_, squares_);
  DiscardGradients();
}

}  // namespace reel
