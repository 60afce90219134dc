#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "reel/data/log.h"
#include "reel/data/targets.h"
#include "reel/data/trained_events.h"
#include "reel/data/visits.h"

namespace reel {

// When the validation period and the test period start, in Unix seconds.
struct Periods {
  int64_t validation_from = 0;
  int64_t test_from = 0;
};

enum class HeldOut : uint8_t { kValidation, kTest };

// How a log is divided, in steps of `pace`.
//
// Leave-one-out: a user's last step is the test target and the one before it the validation
// target. A user with under three steps only trains.
//
// By time: training sees the events before both periods. With `frozen` histories, all that a user
// takes in a period is the target, if the user has a history from before it. Otherwise the target
// is their last step in the period, unless that is their first of all.
//
// A `horizon` of n holds out n steps in place of each one. Leave-one-out then needs 2n + 1 steps of
// a user, while a period gives what it has. After a frozen history they are the period's first n.
//
// With `targets`, only events of those types are held out, and only steps that have one count.
struct SplitRules {
  // Whether a user's targets count alike. Otherwise there is one, or the first of several is meant.
  bool has_sets() const { return pace.visits || (periods && frozen); }

  // None for leave-one-out.
  std::optional<Periods> periods;
  int64_t horizon = 1;
  Pace pace;
  bool frozen = false;
  TargetTypes targets;
};

// One entry for each user who is evaluated.
struct HeldOutEvents {
  // Everything before the targets. The first of those has the time of the request.
  std::vector<History> histories;
  // The items of the events that are held out, of which there is at least one.
  std::vector<std::span<const int32_t>> targets;
  std::vector<int32_t> users;
  // Where the held-out events end in the user's whole history. They start after `histories`.
  std::vector<int64_t> ends;
  // The other users who have targets, which the model has been trained on.
  int64_t left_out = 0;
  // What `targets` points into, where other events lie between them in the log.
  std::shared_ptr<std::deque<std::vector<int32_t>>> picked;
};

// Divides a log's events among training, validation and test.
class Split {
 public:
  // `log` must outlive this.
  explicit Split(const Log& log, const SplitRules& rules = {});

  const Log& log() const { return *log_; }
  const SplitRules& rules() const { return rules_; }
  Pace pace() const { return rules_.pace; }
  const TargetWeights& weights() const { return weights_; }
  bool holds_out() const { return holds_out_; }

  // The same split of these events under another vocabulary, or in another order within visits.
  Split On(const Log& log) const;
  // The same without the targets among `trained`.
  Split Without(const TrainedEvents& trained) const;
  // The same with only the targets from `time` on, unless histories are frozen.
  Split Since(int64_t time) const;
  // One in which all events train.
  Split Whole() const;

  // The events of a user that training may see.
  History Training(int32_t user) const;
  HeldOutEvents HoldOut(HeldOut part) const;
  // How many entries that has.
  int64_t CountTargets(HeldOut part) const;

  // How many training events each user has.
  std::vector<int64_t> TrainingLengths() const;
  // How often each item occurs among the training events.
  std::vector<int64_t> TrainingCounts() const;
  // The share of training events that repeat an earlier item of the same user. A row that repeats
  // its time too is passed over, no user weighs more than 20 events, and among five or more the
  // repeats of the one with the most do not count.
  double TrainingRepeatRate() const;

  // An error, without the log's name, unless validation and test both have a target.
  absl::Status CheckHasTargets() const;

 private:
  // Where in a history the training events end, and where the validation events do.
  std::pair<int64_t, int64_t> Ends(const History& history) const;
  // The same for the events that `part` scores, which may be none.
  std::pair<int64_t, int64_t> TargetsIn(const History& history, HeldOut part) const;
  bool WasTrainedOn(int32_t user, int64_t event) const {
    return trained_ != nullptr && event < (*trained_)[user];
  }

  const Log* log_;
  SplitRules rules_;
  TargetWeights weights_;
  bool holds_out_ = true;
  std::optional<int64_t> since_;
  // TrainedEvents::CountsIn, if there are any.
  std::shared_ptr<const std::vector<int64_t>> trained_;
};

// Whether a log's events come in visits: one in fifty shares its time with the one before, one user
// in twenty comes back, and there are visits both to train on and to hold out.
bool HasVisits(const Log& log);

}  // namespace reel
