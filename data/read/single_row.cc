#include "reel/data/read/single_row.h"

#include <optional>
#include <utility>

#include "reel/core/internal/status.h"
#include "reel/data/read/block_parser.h"
#include "reel/data/read/columns/column_names.h"
#include "reel/data/read/columns/event_layout.h"
#include "reel/data/read/columns/returns.h"
#include "reel/data/read/log_assembler.h"

namespace reel {
namespace {

// The one that is called `name`, or else has one of the role's usual names.
std::optional<std::string_view> CellFor(const internal::Role& role, const std::string& name,
                                        const Cells& cells) {
  internal::Fields names;
  for (const auto& [column, cell] : cells) names.push_back(column);
  internal::Columns found = internal::ColumnsFor(names, role, name);
  if (found.empty()) found = internal::ColumnsFor(names, role);
  if (found.size() != 1) return std::nullopt;
  return cells.at(names[found[0]]);
}

}  // namespace

LogColumns NamedColumns(const LogSource& source) {
  const LogColumns usual = source.rules != nullptr ? source.rules->keys.columns : LogColumns();
  LogColumns named = source.columns;
  for (const auto role : {&LogColumns::user, &LogColumns::item, &LogColumns::time,
                          &LogColumns::rating, &LogColumns::event}) {
    if ((named.*role).empty()) named.*role = usual.*role;
    if (internal::IsColumnNumber(named.*role) || named.*role == "none") (named.*role).clear();
  }
  return named;
}

absl::Status CheckIds(const LogSource& source, std::string_view user, std::string_view item) {
  const internal::MissingIds missing(source.missing);
  for (const auto& [noun, id] : {std::pair("user", user), {"item", item}}) {
    if (missing(id))
      return internal::BadInput("the ", noun, " ", internal::Quoted(id),
                                " stands for a missing id; data.missing lists such ids");
    if (id.find('\0') != std::string_view::npos)
      return internal::BadInput("the id of the ", noun, " holds a zero byte");
  }
  return absl::OkStatus();
}

absl::Status CheckFilterColumns(const LogSource& source, const Cells& cells) {
  const auto check = [&](const internal::Role& role, std::string LogColumns::* column) {
    const std::string name = NamedColumns(source).*column;
    if (CellFor(role, name, cells)) return absl::OkStatus();
    return internal::BadInput("the model's log is filtered by ",
                              internal::Quoted(name.empty() ? role.name : name),
                              ", so an event needs that among its details");
  };
  if (source.filter.min_rating)
    REEL_RETURN_IF_ERROR(check(internal::kRatingRole, &LogColumns::rating));
  if (source.filter.events.empty()) return absl::OkStatus();
  return check(internal::kEventRole, &LogColumns::event);
}

absl::StatusOr<SingleRow> ReadSingleRow(const LogSource& source, const Cells& cells) {
  SingleRow row;
  if (cells.empty()) return row;
  const LogColumns named = NamedColumns(source);
  const auto type = CellFor(internal::kEventRole, named.event, cells);
  const auto rating = CellFor(internal::kRatingRole, named.rating, cells);
  const auto quantity = CellFor(internal::kQuantityRole, "", cells);

  const std::optional<internal::SkipReason> reason = internal::RowCounts().ReasonToSkip(
      type, quantity && internal::IsNegative(*quantity), source.filter);
  if (reason == internal::kReturn) return SingleRow{RowUse::kNothing};
  bool is_kept = !reason;
  if (is_kept && rating && source.filter.min_rating) {
    REEL_ASSIGN_OR_RETURN(is_kept, internal::KeepsRating(*rating, source.filter,
                                                         internal::MissingIds(source.missing)));
  }
  if (!is_kept) {
    const bool is_seen = source.rules == nullptr || source.rules->dropped_are_seen != Toggle::kOff;
    return SingleRow{is_seen ? RowUse::kSeen : RowUse::kNothing};
  }

  for (const auto& [name, kind] : source.features) {
    std::optional<std::string_view> cell = CellFor({"feature"}, name, cells);
    if (!cell && (name == internal::kEventRole.name || name == named.event)) cell = type;
    if (!cell && (name == internal::kRatingRole.name || name == named.rating)) cell = rating;
    if (cell) row.features.emplace(name, *cell);
  }
  return row;
}

}  // namespace reel
