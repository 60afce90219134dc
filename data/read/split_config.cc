#include "reel/data/read/split_config.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <tuple>

#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"

namespace reel {
namespace {

using internal::BadInput;

// The time of the earliest among the latest `count` events that precede `end`, or `end` if none
// does. Each pass over the times counts them in parts of a range and keeps one part, so nothing is
// copied.
int64_t StartOfLatest(const Log& log, int64_t count, int64_t end) {
  constexpr int kBitsPerPass = 16;
  auto [least, most] = log.time_range().value_or(std::pair(end, end));
  if (least >= end) return end;
  most = std::min(most, end - 1);
  count = std::max<int64_t>(count, 1);
  while (least < most) {
    const uint64_t range = static_cast<uint64_t>(most) - least;
    const int shift = std::max<int>(std::bit_width(range), kBitsPerPass) - kBitsPerPass;
    std::vector<int64_t> parts((range >> shift) + 1);
    for (const int64_t time : *log.arrays().events.times) {
      if (const uint64_t above = static_cast<uint64_t>(time) - least; above <= range)
        ++parts[above >> shift];
    }
    // If there are too few, this ends at the first part, which holds the earliest of all.
    uint64_t part = parts.size() - 1;
    for (; part > 0 && parts[part] < count; --part) count -= parts[part];
    if (part + 1 < parts.size()) most = static_cast<int64_t>(least + ((part + 1) << shift) - 1);
    least = static_cast<int64_t>(least + (part << shift));
  }
  return least;
}

}  // namespace

void SplitConfig::Declare(Keys keys) {
  keys.Choose(
      "by", by_time, {{"leave-one-out", false}, {"time", true}},
      "`leave-one-out` holds out each user's last two events or visits; `time` holds out the log's "
      "last two periods.");
  keys.Add("validation_share", validation_share, {0, 1},
           "The share of all events in the validation period.");
  keys.Add("test_share", test_share, {0, 1}, "The share of all events in the test period.");
  keys.Add(
      "validation_from", validation_from,
      "When the validation period starts, as a date or a Unix time. If empty, its share decides.");
  keys.Add("test_from", test_from,
           "When the test period starts, as a date or a Unix time. If empty, its share decides.");
  keys.Add("frozen", frozen,
           "Under a split by time, scores all that a user takes in a period from their history "
           "before it. `false` scores their last event in it, from all earlier ones.");
  keys.Add("horizon", horizon, {1, 1000},
           "How many events or visits of each user are held out for validation, and again for "
           "test. Above 1, their recall chooses the epoch.");
  for (const auto& [name, share, from] :
       {std::tuple("validation_share", &validation_share, &validation_from),
        {"test_share", &test_share, &test_from}}) {
    keys.Check(
        name, [=, this] { return !by_time || *share > 0 || !from->empty(); },
        "a period needs a share above 0, or a start; train.refit then trains on every event");
  }
  keys.Check("test_share", [this] { return validation_share + test_share < 1; },
             "the two shares must leave events to train on", {"validation_share"});
  keys.Check("by", [this] { return by_time || (validation_from.empty() && test_from.empty()); },
             "only a split by time has periods to start", {"validation_from", "test_from"});
}

absl::StatusOr<Split> SplitLog(const Log& log, const SplitConfig& config, Pace pace,
                               const TargetTypes& targets) {
  if (pace.visits && !log.has_times())
    return BadInput("data.visits is true, but the log has no times");
  const EventFeatures* features = log.arrays().features.get();
  if (!targets.empty() && (features == nullptr || !features->kinds.contains(features->type)))
    return BadInput("data.targets names types of event, but the log has none");
  SplitRules rules = {
      .horizon = config.horizon, .pace = pace, .frozen = config.frozen, .targets = targets};
  if (!config.by_time) return Split(log, rules);
  if (!log.has_times()) return BadInput("data.split.by is time, but the log has no times");
  const auto start = [&](const char* key, const std::string& given, double share,
                         int64_t end) -> absl::StatusOr<int64_t> {
    if (!given.empty()) return ParseTime(key, given);
    return StartOfLatest(log, std::llround(share * static_cast<double>(log.events())), end);
  };
  Periods& periods = rules.periods.emplace();
  REEL_ASSIGN_OR_RETURN(periods.test_from,
                        start("data.split.test_from", config.test_from, config.test_share,
                              std::numeric_limits<int64_t>::max()));
  REEL_ASSIGN_OR_RETURN(periods.validation_from,
                        start("data.split.validation_from", config.validation_from,
                              config.validation_share, periods.test_from));
  if (periods.validation_from >= periods.test_from) {
    return BadInput(
        "data.split leaves no validation period before the test period, which starts at ",
        FormatTime(periods.test_from));
  }
  return Split(log, rules);
}

}  // namespace reel
