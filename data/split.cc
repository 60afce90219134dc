#include "reel/data/split.h"

#include <algorithm>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {

using internal::BadInput;

Split::Split(const Log& log, const SplitRules& rules)
    : log_(&log), rules_(rules), weights_(log, rules.targets) {
  const std::optional<Periods>& periods = rules.periods;
  Require(rules.horizon > 0, "Split", "the horizon must be positive, got ", rules.horizon);
  Require(!periods || (log.has_times() && periods->validation_from <= periods->test_from), "Split",
          "periods need a log with times, and validation first");
  Require(!rules.pace.visits || log.has_times(), "Split", "visits need a log with times");
}

Split Split::On(const Log& log) const {
  Split split = *this;
  split.log_ = &log;
  return split;
}

Split Split::Without(const TrainedEvents& trained) const {
  Split split = *this;
  if (!trained.empty())
    split.trained_ = std::make_shared<const std::vector<int64_t>>(trained.CountsIn(*log_));
  return split;
}

Split Split::Since(int64_t time) const {
  Split split = *this;
  if (log_->has_times()) split.since_ = time;
  return split;
}

Split Split::Whole() const {
  Split split = *this;
  split.holds_out_ = false;
  return split;
}

std::pair<int64_t, int64_t> Split::Ends(const History& history) const {
  const int64_t size = history.size();
  if (!holds_out_) return {size, size};
  if (!rules_.periods) {
    const int64_t test = weights_.Before(pace(), history, size, rules_.horizon);
    const int64_t validation = weights_.Before(pace(), history, test, rules_.horizon);
    return validation > 0 ? std::pair(validation, test) : std::pair(size, size);
  }
  const auto before = [&](int64_t time) {
    return std::ranges::lower_bound(history.times, time) - history.times.begin();
  };
  return {before(rules_.periods->validation_from), before(rules_.periods->test_from)};
}

History Split::Training(int32_t user) const {
  const History history = log_->history(user);
  return history.Slice(0, Ends(history).first);
}

std::pair<int64_t, int64_t> Split::TargetsIn(const History& history, HeldOut part) const {
  const auto [training_end, validation_end] = Ends(history);
  const int64_t first = part == HeldOut::kTest ? validation_end : training_end;
  const int64_t end = part == HeldOut::kTest ? history.size() : validation_end;
  const int64_t horizon = rules_.horizon;
  if (rules_.periods && rules_.frozen) {
    if (first == 0 || weights_.Next(pace(), history, first) >= end) return {end, end};
    const int64_t last = horizon > 1 ? weights_.After(pace(), history, first, horizon) : end;
    return {first, std::min(last, end)};
  }
  const int64_t latest = weights_.Before(pace(), history, end, horizon);
  const int64_t earliest = std::max({first, latest, pace().After(history, 0)});
  const int64_t target = std::min(weights_.Next(pace(), history, earliest), end);
  return {target < end && since_ && history.times[target] < *since_ ? end : target, end};
}

int64_t Split::CountTargets(HeldOut part) const {
  int64_t count = 0;
  for (int32_t user = 0; user < log_->users().size(); ++user) {
    const auto [target, end] = TargetsIn(log_->history(user), part);
    count += target < end && !WasTrainedOn(user, target) ? 1 : 0;
  }
  return count;
}

HeldOutEvents Split::HoldOut(HeldOut part) const {
  HeldOutEvents events = {.picked = std::make_shared<std::deque<std::vector<int32_t>>>()};
  for (int32_t user = 0; user < log_->users().size(); ++user) {
    const History history = log_->history(user);
    const auto [target, end] = TargetsIn(history, part);
    if (target == end) continue;
    if (WasTrainedOn(user, target)) {
      ++events.left_out;
      continue;
    }
    History& before = events.histories.emplace_back(log_->history(user, target));
    if (log_->has_times()) before.request_time = history.times[target];
    events.targets.push_back(history.items.subspan(target, end - target));
    events.users.push_back(user);
    events.ends.push_back(end);
    if (weights_.uniform()) continue;
    std::vector<int32_t>& picked = events.picked->emplace_back();
    for (int64_t event = target; event < end; ++event) {
      if (weights_.Of(history, event) > 0) picked.push_back(history.items[event]);
    }
    events.targets.back() = picked;
  }
  return events;
}

std::vector<int64_t> Split::TrainingLengths() const {
  std::vector<int64_t> lengths(log_->users().size());
  for (int32_t user = 0; user < log_->users().size(); ++user) lengths[user] = Training(user).size();
  return lengths;
}

std::vector<int64_t> Split::TrainingCounts() const {
  std::vector<int64_t> counts(log_->items().size());
  for (int32_t user = 0; user < log_->users().size(); ++user) {
    for (const int32_t item : Training(user).items) {
      if (item >= 0) ++counts[item];
    }
  }
  return counts;
}

double Split::TrainingRepeatRate() const {
  constexpr double kMostWeight = 20;
  constexpr int32_t kFewUsers = 5;
  struct Latest {
    int32_t user = -1;
    int64_t time = 0;
  };
  std::vector<Latest> latest(log_->items().size());
  double weights = 0;
  double repeats = 0;
  double most_repeats = 0;
  for (int32_t user = 0; user < log_->users().size(); ++user) {
    const History history = Training(user);
    // Where all of a user's events have one time, as a day's session may, it tells no rows apart.
    const std::span<const int64_t> times = log_->history(user).times;
    const bool timed = !times.empty() && times.front() != times.back();
    double events = 0;
    double own = 0;
    for (int64_t event = 0; event < history.size(); ++event) {
      if (history.items[event] < 0) continue;
      const Latest now = {user, timed ? history.times[event] : event};
      const Latest before = std::exchange(latest[history.items[event]], now);
      if (before.user == user && before.time == now.time) continue;
      ++events;
      own += before.user == user ? 1 : 0;
    }
    own *= kMostWeight / std::max(events, kMostWeight);
    weights += std::min(events, kMostWeight);
    repeats += own;
    most_repeats = std::max(most_repeats, own);
  }
  if (log_->users().size() >= kFewUsers) repeats -= most_repeats;
  return weights > 0 ? repeats / weights : 0;
}

absl::Status Split::CheckHasTargets() const {
  const auto& [periods, horizon, pace, frozen, targets] = rules_;
  const char* steps = pace.visits ? " visits" : "";
  for (const HeldOut part : {HeldOut::kValidation, HeldOut::kTest}) {
    if (CountTargets(part) > 0) continue;
    const char* name = part == HeldOut::kTest ? "test" : "validation";
    if (const int64_t trained = HoldOut(part).left_out; trained > 0)
      return BadInput("the model has been trained on the ", name, " targets of all ", trained,
                      " users who have any, so a figure needs newer events");
    if (!periods && !targets.empty())
      return BadInput("no user has the ", 2 * horizon,
                      " targets, after some other event, that "
                      "validation and test need; see data.targets");
    if (!periods && horizon > 1)
      return BadInput("no user has the ", 2 * horizon + 1, steps,
                      " that validation and test need with data.split.horizon at ", horizon);
    if (!periods) return BadInput("no user has the three", steps, " that validation and test need");
    return BadInput(
        frozen ? "no user has events both before and in the "
               : "no user has a second event in the ",
        name, " period, from ",
        FormatTime(part == HeldOut::kTest ? periods->test_from : periods->validation_from),
        frozen ? "; for short sessions, set data.split.frozen=false" : "; see data.split");
  }
  return absl::OkStatus();
}

bool HasVisits(const Log& log) {
  constexpr int64_t kEventsToATie = 50;
  constexpr int64_t kUsersToAReturn = 20;
  if (log.ties() == 0 || kEventsToATie * log.ties() < log.events()) return false;
  int64_t with_two_events = 0;
  int64_t returning = 0;
  bool trains = false;
  bool is_scored = false;
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    const int64_t visits = Pace{.visits = true}.Count(history);
    with_two_events += history.size() >= 2 ? 1 : 0;
    returning += visits >= 2 ? 1 : 0;
    trains = trains || visits == 2 || visits > 3;
    is_scored = is_scored || visits >= 3;
  }
  return trains && is_scored && kUsersToAReturn * returning >= with_two_events;
}

}  // namespace reel
