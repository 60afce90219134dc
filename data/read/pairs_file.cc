#include "reel/data/read/pairs_file.h"

#include <algorithm>
#include <utility>

#include "reel/core/internal/status.h"
#include "reel/data/read/columns/detect_table.h"
#include "reel/data/read/columns/id_column.h"

namespace reel {
namespace {

constexpr const char* kPairUserKey = "candidates.columns.user";
constexpr const char* kPairItemKey = "candidates.columns.item";

// Those of the users and of the items.
absl::StatusOr<std::pair<size_t, size_t>> PairColumns(const internal::Sample& sample,
                                                      const PairSource& source,
                                                      const KnownIds& users,
                                                      const KnownIds& items) {
  REEL_ASSIGN_OR_RETURN(const size_t user,
                        FindUserColumn(sample, kPairUserKey, source.user_column, users));
  const bool by_place = sample.form.names.empty() || sample.form.width == 2;
  size_t item = user == 0 ? 1 : 0;
  if (!by_place || !source.item_column.empty()) {
    REEL_ASSIGN_OR_RETURN(item, FindItemColumn(sample, kPairItemKey, source.item_column, items));
  }
  if (user == item)
    return internal::BadInput("one column has both users and items; set ", kPairUserKey, " and ",
                              kPairItemKey);
  return std::pair(user, item);
}

}  // namespace

void PairSource::Declare(Keys keys) {
  keys.Add("encoding", encoding, "");
  keys.Section("columns").Add("user", user_column, "");
  keys.Section("columns").Add("item", item_column, "");
}

absl::StatusOr<std::vector<CandidatePair>> ReadPairs(const PairSource& source,
                                                     const KnownIds& users, const KnownIds& items) {
  constexpr size_t kSampleRows = 10'000;
  internal::LineReader lines(source.path, {source.encoding, "candidates.encoding"});
  absl::StatusOr<internal::TableForm> form = DetectTable(
      lines, {.columns = {{{internal::kUserRole, internal::kSessionRole}, source.user_column},
                          {{internal::kItemRole}, source.item_column}},
              .for_log = false});
  REEL_RETURN_IF_ERROR(lines.status());
  REEL_RETURN_IF_ERROR(form.status());
  if (form->width < 2)
    return internal::BadInput(lines.name(), ": it needs a user and an item in each row");
  internal::Table table(lines, *form);
  std::vector<internal::Row> rows = table.Peek(kSampleRows);
  // A header may have only the names that the model's own log had.
  internal::Row row;
  if (form->names.empty() && !rows.empty() &&
      std::ranges::any_of(rows[0].fields, [&](const std::string& field) {
        return !internal::Recognise(field, items) && !internal::Recognise(field, users) &&
               internal::NamesItems(field, items);
      })) {
    table.Next(row);
    form->names = row.fields;
    rows.erase(rows.begin());
  }
  const absl::StatusOr<std::pair<size_t, size_t>> columns =
      PairColumns({*form, rows}, source, users, items);
  REEL_RETURN_IF_ERROR(internal::At(lines.name(), columns.status()));

  std::vector<CandidatePair> pairs;
  const auto id_in = [&](size_t column, const KnownIds& known) {
    return std::string(internal::Recognise(row.fields[column], known).value_or(row.fields[column]));
  };
  while (table.Next(row)) {
    if (!row.flaw.empty()) return lines.FaultAt(row.line, row.flaw);
    const CandidatePair& pair = pairs.emplace_back(
        CandidatePair{id_in(columns->first, users), id_in(columns->second, items)});
    if ((pair.user + pair.item).find('\0') != std::string::npos)
      return lines.FaultAt(row.line, "a user or an item is not a text or a number");
  }
  REEL_RETURN_IF_ERROR(lines.status());
  return pairs;
}

}  // namespace reel
