#include "reel/data/read/oddities.h"

#include <optional>

#include "reel/core/internal/status.h"
#include "reel/data/read/time/timestamp.h"
#include "reel/data/skip_reasons.h"
#include "reel/data/split.h"
#include "reel/data/targets.h"

namespace reel::internal {
namespace {

// As a spreadsheet shortens a long number: 1.23457E+11.
bool IsRoundedNumber(std::string_view id) {
  return id.size() > 2 && id.find("E+") != std::string_view::npos && ParseBillionths(id);
}

std::optional<std::string_view> FindRoundedId(const Vocabulary& ids) {
  if (ids.text().find("E+") == std::string_view::npos) return std::nullopt;
  for (int32_t index = 0; index < ids.size(); ++index) {
    if (IsRoundedNumber(ids[index])) return ids[index];
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> OdditiesOf(const Log& log, const LogReading& reading,
                                    const LogSource& source) {
  std::vector<std::string> oddities;
  constexpr int64_t kYear = 365 * 24 * 3600;
  for (const std::string& type : source.filter.events) {
    if (!reading.event_types.empty() && !reading.event_types.contains(type))
      oddities.push_back(Text("no event has the type ", Quoted(type), "; ", TypesFound(reading)));
  }
  for (const auto& [type, weight] : source.targets) {
    const TargetWeights weights(log, {{type, 1}});
    const History all = {.details = *log.arrays().events.details};
    if (weights.Most(all, 0, log.events()) == 0)
      oddities.push_back(
          Text("no event has the type ", Quoted(type), " of data.targets; ", TypesFound(reading)));
  }
  for (const Vocabulary* ids : {&log.users(), &log.items()}) {
    if (const std::optional<std::string_view> id = FindRoundedId(*ids))
      oddities.push_back(
          Text("the id ", Quoted(*id),
               " looks rounded by a spreadsheet, which merges ids; export its column as text"));
  }
  const auto range = log.time_range();
  if (range && reading.rules.keys.time_unit == TimeUnit::kAuto &&
      (range->second < kYear || range->first > 300 * kYear))
    oddities.push_back(
        "these do not look like Unix times; their order holds, but unless they are in " +
        reading.time_unit + ", set data.time_unit");
  if (range && range->first >= 0 && range->first < kYear && range->second > 15 * kYear)
    oddities.emplace_back(
        "some times lie in 1970, as a placeholder of 0 does; their events count as the earliest");
  if (2 * log.ties() > log.events() - log.users().size() &&
      reading.files.back().columns.order.empty() && !source.shuffle_ties &&
      source.rules == nullptr && !HasVisits(log)) {
    oddities.push_back(
        Text(log.ties(), " of ", log.events(),
             " events have the time of the user's event before, so the model learns the file's "
             "order and is scored on it; if that order means nothing, set data.shuffle_ties=true"));
  }
  if (const auto dropped = reading.skipped.find(kSkipNames[kCore].key);
      dropped != reading.skipped.end() && dropped->second > log.events())
    oddities.push_back(Text("the k-core keeps only ", log.events(), " of ",
                            log.events() + dropped->second,
                            " events; try a lower data.filter.k_core"));
  // A ledger of stock writes its sales as negative quantities.
  if (const auto returns = reading.skipped.find(kSkipNames[kReturn].key);
      returns != reading.skipped.end() && source.rules == nullptr &&
      3 * returns->second > 2 * (log.events() + reading.total_skipped()))
    oddities.push_back(Text(returns->second, " of ", log.events() + reading.total_skipped(),
                            " rows count as returns or removals; if they show interest, set "
                            "data.filter.keep_returns=true"));
  return oddities;
}

std::string TypesFound(const LogReading& reading) {
  std::vector<std::string> types;
  types.reserve(reading.event_types.size());
  for (const auto& [type, count] : reading.event_types) types.push_back(type);
  return "the event types are " + Listed(types);
}

}  // namespace reel::internal
