#include "reel/data/read/log_assembler.h"

#include <algorithm>

#include "reel/core/internal/status.h"
#include "reel/data/read/columns/returns.h"
#include "reel/data/read/oddities.h"
#include "reel/data/read/store/histories.h"

namespace reel::internal {

RowCounts::KnownType RowCounts::CountType(std::string_view type, const LogFilter& filter) {
  const auto [entry, is_new] =
      known_types_.try_emplace(absl::string_view(type.data(), type.size()));
  KnownType& known = entry->second;
  if (is_new) {
    known = {.place = types_.size(),
             .is_listed = std::ranges::count(filter.events, type) > 0,
             .is_return = IsReturnType(type)};
    types_.emplace_back(type, 0);
  }
  ++types_[known.place].second;
  return known;
}

std::optional<SkipReason> RowCounts::ReasonToSkip(std::optional<std::string_view> type,
                                                  bool negative_quantity, const LogFilter& filter) {
  const KnownType known = type ? CountType(*type, filter) : KnownType();
  // To list "refund" is to ask for refunds, whatever their quantity. To list "purchase" is not.
  if (!filter.keep_returns && (known.is_return ? !known.is_listed : negative_quantity))
    return kReturn;
  if (type && !filter.events.empty() && !known.is_listed) return kEventType;
  return std::nullopt;
}

void LogAssembler::Count(const RowCounts& counts) {
  constexpr size_t kMostTypes = 100;
  for (size_t reason = 0; reason < counts.skipped.size(); ++reason)
    Skip(static_cast<SkipReason>(reason), counts.skipped[reason]);
  for (const auto& [type, rows] : counts.types()) {
    if (reading_.event_types.size() < kMostTypes || reading_.event_types.contains(type) ||
        std::ranges::count(source_.filter.events, type) > 0)
      reading_.event_types[type] += rows;
  }
}

void LogAssembler::Warn(const std::string& warning) {
  constexpr size_t kMostWarnings = 100;
  std::vector<std::string>& warnings = reading_.warnings;
  if (warnings.size() < kMostWarnings && std::ranges::count(warnings, warning) == 0)
    warnings.push_back(warning);
}

absl::StatusOr<Log> LogAssembler::Finish() {
  Log log = Filtered(Grouped());
  // A model has an answer for a user without events too.
  if (log.events() == 0 && (source_.rules == nullptr || reading_.users == 0)) {
    return BadInput(
        source_.Name(), ": the log holds no events",
        reading_.skipped.empty() ? "" : "; rows were skipped: " + reading_.DescribeSkipped(),
        HasSkipped(kEventType) ? "; " + TypesFound(reading_) : "",
        HasSkipped(kReturn) ? "; data.filter.keep_returns=true keeps returns and removals" : "");
  }
  for (const std::string& oddity : OdditiesOf(log, reading_, source_)) Warn(oddity);
  return log;
}

Histories LogAssembler::Grouped() {
  store_.IndexIds(threads_);
  reading_.newest_first = TurnOldestFirst(store_.rows(), file_ends_);
  Skip(kOverlap, RemoveOverlaps(store_.rows(), file_ends_, threads_));
  return std::move(store_).Group(source_.shuffle_ties, threads_);
}

Log LogAssembler::Filtered(Histories histories) {
  reading_.users = histories.users.size();
  histories.features = features_;
  Skip(kPlaceholder, DropPlaceholderTimes(histories));
  const bool filtered = HasSkipped(kEventType) || HasSkipped(kRating);
  Toggle& seen = reading_.rules.dropped_are_seen;
  if (source_.rules != nullptr && !source_.NeedsRatings() && !source_.NeedsEventTypes())
    seen = source_.rules->dropped_are_seen;
  if (filtered && seen == Toggle::kAuto)
    seen = DroppedRowsLeadToEvents(histories) ? Toggle::kOff : Toggle::kOn;
  const Thinned thinned = Thin(source_.filter.thinning, histories);
  Skip(kRepeat, thinned.repeats);
  Skip(kCore, thinned.outside_core);
  if (!filtered && !HasSkipped(kNoItem) && !HasSkipped(kMalformed) && !HasSkipped(kReturn) &&
      !HasSkipped(kPlaceholder))
    return Log(std::move(histories).Finish());
  return SetAside(std::move(histories), seen != Toggle::kOff);
}

void LogAssembler::Skip(SkipReason reason, int64_t rows) {
  if (rows > 0) reading_.skipped[kSkipNames[reason].key] += rows;
}

}  // namespace reel::internal
