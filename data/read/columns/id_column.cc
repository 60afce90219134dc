#include "reel/data/read/columns/id_column.h"

#include <algorithm>
#include <set>

#include "reel/core/internal/status.h"
#include "reel/data/read/time/timestamp.h"

namespace reel::internal {
namespace {

// Those of `candidates` that have the name `usual`, or else the most usual name for items.
Columns BestNamed(const Fields& names, const Columns& candidates, const std::string& usual) {
  Fields theirs(names.size());
  for (const size_t column : candidates) theirs[column] = names[column];
  Columns best = ColumnsFor(theirs, {}, usual);
  for (const Role& role : {kItemRole, kPlainIdRole}) {
    if (best.empty()) best = ColumnsFor(theirs, role);
  }
  return best.empty() ? candidates : best;
}

absl::StatusOr<size_t> TheOnly(const Columns& found, const Sample& sample, const Role& role,
                               const std::string& key) {
  if (found.size() == 1) return found[0];
  return found.empty() ? NoSuchColumn(sample, role, key) : AskWhich(sample, found, role, key);
}

}  // namespace

std::optional<std::string_view> Recognise(std::string_view text, const KnownIds& known) {
  std::optional<int32_t> index = known.ids.Find(text);
  if (!index && text.starts_with('\'')) index = known.ids.Find(text.substr(1));
  return index ? std::optional(known.ids[*index]) : std::nullopt;
}

size_t CountKnown(const Fields& texts, const KnownIds& known) {
  return std::ranges::count_if(
      std::set<std::string_view>(texts.begin(), texts.end()),
      [&](std::string_view text) { return Recognise(text, known).has_value(); });
}

bool NamesItems(const std::string& name, const KnownIds& items) {
  return (name == items.column && !name.empty() && !IsColumnNumber(name)) ||
         IsNamed(name, "id?(s)") || Alludes(name, kItemRole);
}

Columns ItemColumnsOf(const Sample& sample, const KnownIds& items) {
  Fields names = sample.form.names;
  names.resize(sample.form.width);
  const Columns users = ColumnsFor(names, kUserRole);
  std::vector<size_t> known(names.size());
  Columns named;
  Columns others;
  for (size_t column = 0; column < names.size(); ++column) {
    known[column] = CountKnown(sample[column].values, items);
    if (NamesItems(names[column], items)) {
      named.push_back(column);
    } else if (known[column] > 0 && std::ranges::count(users, column) == 0) {
      others.push_back(column);
    }
  }
  const auto keep_best = [&](Columns& columns, size_t tenths) {
    size_t most = 0;
    for (const size_t column : columns) most = std::max(most, known[column]);
    std::erase_if(columns, [&](size_t column) { return 10 * known[column] < tenths * most; });
    return most;
  };
  const size_t by_name = keep_best(named, 9);
  // A column of text that has any of the items is no accident.
  const bool in_text =
      std::ranges::none_of(others, [&](size_t column) { return sample[column].Holds(IsNumber); });
  const size_t by_value = keep_best(others, by_name == 0 && in_text ? 0 : 5);
  if (named.empty() || (by_name == 0 && by_value > 0 && in_text)) return others;

  Columns best = BestNamed(names, named, items.column);
  if (!items.column.empty() && Simplified(names[best[0]]) == Simplified(items.column)) return best;
  // A plain "id" may only number the rows.
  const bool numbers_rows = IsNamed(names[best[0]], "id") && sample.size() > 0 &&
                            sample[best[0]].values.front() == "1" &&
                            sample[best[0]].values.back() == std::to_string(sample.size());
  const bool outdone = by_value > 2 * by_name || (numbers_rows && by_value >= by_name);
  if (!outdone || 2 * by_value < std::min(sample.size(), 2 * by_name + 10)) return best;
  if (by_name == 0 && !(sample[best[0]].Holds(IsNumber) && sample[others[0]].Holds(IsNumber)))
    return others;
  best.insert(best.end(), others.begin(), others.end());
  return best;
}

absl::StatusOr<size_t> FindItemColumn(const Sample& sample, const std::string& key,
                                      const std::string& wanted, const KnownIds& items) {
  if (!wanted.empty()) {
    REEL_ASSIGN_OR_RETURN(const Column column, FindColumn(sample, kItemRole, key, wanted));
    return column.value_or(0);
  }
  const Columns found = ItemColumnsOf(sample, items);
  // Without a header the ids come first, unless that column has none.
  if (sample.form.names.empty() && (found.empty() || found[0] == 0)) return size_t{0};
  return TheOnly(found, sample, kItemRole, key);
}

absl::StatusOr<size_t> FindUserColumn(const Sample& sample, const std::string& key,
                                      const std::string& wanted, const KnownIds& users) {
  const Fields& names = sample.form.names;
  if (!wanted.empty()) {
    REEL_ASSIGN_OR_RETURN(const Column column, FindColumn(sample, kUserRole, key, wanted));
    return column.value_or(0);
  }
  if (names.empty()) return size_t{0};
  Columns found = ColumnsFor(names, {}, users.column);
  for (const Role& role : {kUserRole, kSessionRole, kAnonymousRole, kPlainIdRole}) {
    if (found.empty()) found = ColumnsFor(names, role);
  }
  return TheOnly(found, sample, kUserRole, key);
}

}  // namespace reel::internal
