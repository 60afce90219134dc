#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "reel/autograd/module.h"
#include "reel/data/events.h"
#include "reel/models/added_losses.h"
#include "reel/models/factory.h"

namespace reel {

// Where the sequences of a batch stand in the streams that they continue.
struct StreamPlaces {
  // Each sequence's slot in the caches. None comes up twice, unless the rows are candidates.
  Indices slots;
  // How many rows came before each sequence. With its own, unless that is a candidate, they are at
  // most max_len.
  Indices starts;
  // Whether all of those are zero. Then the slots hold what other streams left there.
  bool restart = false;
  // Whether to leave the caches untouched.
  bool provisional = false;
  // Whether each sequence is one row.
  bool single_rows = false;
  // The rows' events, with the same `starts`.
  Events events;
};

// The times of `events`, as the ops take them.
inline EventTimes TimesOf(const Events& events) {
  return {.events = events.times,
          .requests = events.requests,
          .starts = events.starts,
          .before = events.before};
}

// What a branch remembers of the streams in some slots.
using BranchCache = std::vector<Tensor>;

// One residual branch of a block. It returns x plus its own contribution, and no row of the result
// may depend on a later row or on another sequence.
class Branch : public Module {
 public:
  virtual Jagged Forward(const Jagged& x) const = 0;
  // Override this too in a branch that reads the events' times, which are undefined if the model
  // has no time anchor.
  virtual Jagged ForwardAt(const Jagged& x, const EventTimes& times) const;
  // What the model calls. Override it in a branch that reads any other column of the events.
  virtual Jagged ForwardOn(const Jagged& x, const Events& events) const;

  Jagged operator()(const Jagged& x) const { return Forward(x); }
  // Whether it overrides either of those, as a call with these arguments shows. If it does not,
  // none of its code runs.
  bool ReadsEvents(const Jagged& x, const Events& events) const;

  // A branch that overrides these two is incremental. Streams serve any other by encoding the
  // history again. `dtype` is that of x.
  virtual std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const;
  // What Forward would give for these rows, after the earlier ones of their streams. Threads call
  // it at once for different slots.
  virtual Jagged Continue(const Jagged& x, const BranchCache& cache,
                          const StreamPlaces& places) const;
  // Whether Continue gives what ForwardOn does. A branch that overrides that or ForwardAt is
  // incremental only if it says so, since it may read events that a step does not have.
  virtual bool ContinuesWithTimes() const { return false; }

  // Whether a ranking head's candidates go through this branch. Otherwise it sees only the events,
  // and a candidate gains what the event before it did. One that says yes keeps to `events.targets`
  // in ForwardOn, where the rows then have only items and times. Continue gets candidates as
  // provisional sequences of one row.
  virtual bool TakesCandidates() const { return false; }
};

// A branch in which no row depends on another, so that it is incremental as it is.
class RowwiseBranch : public Branch {
 public:
  std::optional<BranchCache> NewCache(int64_t /*slots*/, DType /*dtype*/) const final {
    return BranchCache();
  }
  Jagged Continue(const Jagged& x, const BranchCache& /*cache*/,
                  const StreamPlaces& places) const final {
    return ForwardOn(x, places.events);
  }
};

// What a branch takes up, in units of the model's width. It is asked before any is built, so that
// a model that cannot fit is refused at once.
struct Footprint {
  // Weights, times dim squared.
  double squares = 0;
  // Values that a row keeps for the backward pass, times dim. The least is its input.
  double kept = 1;
  // The most that a row has at one moment beyond those.
  double passing = 0;
};

// Makes one kind of branch. Any function from a ModelConfig to a branch converts to it.
struct BranchFactory : Factory<Branch> {
  using Factory::Factory;

  // With activations in `precision`.
  std::function<Footprint(const ModelConfig&, DType precision)> footprint =
      [](const ModelConfig& /*config*/, DType /*precision*/) { return Footprint(); };
};

// The factory of a class with the constructor Class(const ModelConfig&, const Class::Config&),
// whose Config declares the keys `model.NAME.KEY`. One without keys takes only the ModelConfig. It
// may have a static FootprintOf.
template <std::derived_from<Branch> Class>
BranchFactory BranchOf() {
  BranchFactory factory;
  factory.SetClass<Class>();
  if constexpr (requires { &Class::FootprintOf; }) factory.footprint = Class::FootprintOf;
  return factory;
}

// The branches that `model.branches` can name. Training and loading a model take the same map.
using BranchFactories = std::map<std::string, BranchFactory>;

// Those that docs/model.md defines.
BranchFactories BuiltInBranches();

// An error if `config` names a branch that `factories` lacks.
absl::Status CheckBranches(const ModelConfig& config, const BranchFactories& factories);

// That, and then leaves `config` with the keys of its branches and no others, checked by their
// code.
absl::Status SettleBranches(ModelConfig& config, const BranchFactories& factories);

// Of all the blocks of a model, whose branches `factories` has. Those that are `recomputed` keep
// only their inputs.
Footprint FootprintOf(const ModelConfig& config, const BranchFactories& factories, DType precision,
                      bool recomputed = false);

}  // namespace reel
