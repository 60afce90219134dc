#include "reel/data/internal/event_columns.h"

#include <algorithm>
#include <array>
#include <functional>

#include "reel/data/internal/date.h"
#include "reel/data/internal/time_column.h"
#include "reel/data/internal/timestamp.h"

namespace reel::internal {
namespace {

std::string KeyOf(const Role& role) { return Text("data.columns.", role.name); }

bool NameSuggestsTime(const std::string& name) {
  constexpr std::array kStarts = {"time", "Time", "TIME", "date", "Date", "DATE"};
  constexpr std::array kEnds = {"timestamp", "Timestamp", "_time", "_date", " time",
                                " date",     "Time",      "Date",  "_TIME", "_DATE",
                                "_at",       "edAt",      " at",   " At",   "_ts"};
  return !Simplified(name).starts_with("timezone") &&
         (std::ranges::any_of(kStarts,
                              [&](const char* start) { return name.starts_with(start); }) ||
          std::ranges::any_of(kEnds, [&](const char* end) { return name.ends_with(end); }));
}

bool IsFractional(std::string_view text) {
  const bool has_point = text.find_first_of(".,") != std::string_view::npos;
  return has_point && ParseBillionths(text).value_or(0) % kBillion != 0;
}

class Finder {
 public:
  Finder(const TableForm& form, const std::vector<Row>& sample, const LogSource& source)
      : form_(form), sample_(sample), source_(source), wanted_(source.columns) {}

  absl::StatusOr<EventColumns> Find() {
    REEL_ASSIGN_OR_RETURN(user_, Lookup(kUserRole, wanted_.user));
    REEL_ASSIGN_OR_RETURN(item_, Lookup(kItemRole, wanted_.item));
    if (!wanted_.order.empty()) {
      REEL_ASSIGN_OR_RETURN(found_.order, Lookup({"order"}, wanted_.order));
    }
    if (!form_.names.empty()) {
      if (wanted_.user.empty()) REEL_RETURN_IF_ERROR(ConsiderSessions());
      if (!user_) return NoSuchColumn(form_, kUserRole, KeyOf(kUserRole));
      if (!item_) return NoSuchColumn(form_, kItemRole, KeyOf(kItemRole));
    }
    if (wanted_.time != "none") REEL_RETURN_IF_ERROR(FindTime());
    if (!user_ || !item_) REEL_RETURN_IF_ERROR(GuessIdsByPlace());
    if (user_ == item_ || user_ == found_.time || item_ == found_.time)
      return BadInput("data.columns gives one column two meanings");
    found_.user = user_.value_or(0);
    found_.item = item_.value_or(0);
    REEL_ASSIGN_OR_RETURN(found_.rating, ForFilter(kRatingRole, wanted_.rating,
                                                   source_.filter.min_rating.has_value()));
    REEL_ASSIGN_OR_RETURN(found_.event,
                          ForFilter(kEventRole, wanted_.event, !source_.filter.events.empty()));

    for (const size_t column : FreeColumns()) {
      if (NameSuggestsTime(NameOf(form_, column)))
        found_.other_times.push_back(NameOf(form_, column));
    }
    return found_;
  }

 private:
  absl::StatusOr<Column> Lookup(const Role& role, const std::string& wanted) const {
    return FindColumn(form_, role, KeyOf(role), wanted);
  }

  Fields Values(size_t column) const { return ValuesIn(sample_, column); }
  std::string Named(size_t column) const { return Quoted(NameOf(form_, column)); }

  std::vector<size_t> FreeColumns() const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < form_.width; ++column) {
      if (column != user_ && column != item_ && column != found_.time &&
          column != found_.time_of_day && column != found_.order)
        columns.push_back(column);
    }
    return columns;
  }

  bool IsMostlyMissing(size_t column) const {
    const Fields ids = Values(column);
    return 2 * std::ranges::count_if(
                   ids, [&](const std::string& id) { return IsMissing(id, source_); }) >
           std::ssize(ids);
  }

  // Sessions stand in for users where there are none, or where most visitors are anonymous.
  absl::Status ConsiderSessions() {
    if (user_ && !IsMostlyMissing(*user_)) return absl::OkStatus();
    REEL_ASSIGN_OR_RETURN(const Column session,
                          FindColumn(form_, kSessionRole, KeyOf(kUserRole), ""));
    if (!session || (user_ && IsMostlyMissing(*session))) return absl::OkStatus();
    if (user_) {
      found_.guesses.push_back(Text("most of the first rows have no ", Named(*user_), ", so each ",
                                    Named(*session),
                                    " counts as a user; data.columns.user chooses"));
    }
    user_ = session;
    return absl::OkStatus();
  }

  absl::Status FindTime() {
    REEL_ASSIGN_OR_RETURN(found_.time, Lookup(kTimeRole, wanted_.time));
    if (!found_.time) REEL_RETURN_IF_ERROR(GuessTimeByValues());
    if (!found_.time) return absl::OkStatus();
    const size_t time = *found_.time;
    const Fields values = Values(time);
    if (wanted_.time.empty() && !values.empty() && FilledWidth(values) == 0) {
      found_.guesses.push_back(Text(Named(time),
                                    " is empty in the first rows, so events keep the file's order; "
                                    "data.columns.time chooses"));
      found_.time.reset();
      return absl::OkStatus();
    }
    return JoinDayAndTimeOfDay(time);
  }

  // The other half of `time`, if that is half a time, is the nearest column that could be.
  absl::Status JoinDayAndTimeOfDay(size_t time) {
    const auto is_day = [](std::string_view text) {
      return IsDate(text) && text.find(':') == std::string_view::npos;
    };
    const bool has_day = NearlyAll(Values(time), is_day);
    if (!has_day && !NearlyAll(Values(time), IsTimeOfDay)) return absl::OkStatus();
    std::vector<size_t> halves = FreeColumns();
    // A duration looks like a time of day too.
    std::erase_if(halves, [&](size_t column) {
      if (!has_day) return !NearlyAll(Values(column), is_day);
      return !NearlyAll(Values(column), IsTimeOfDay) ||
             (column != time + 1 && Simplified(NameOf(form_, column)) != "time");
    });
    if (halves.empty())
      return has_day ? absl::OkStatus()
                     : BadInput("column ", Named(time),
                                " has times of day, but no column has their dates; set "
                                "data.columns.time to another, or to none");
    const size_t other = std::ranges::min(
        halves, {}, [&](size_t column) { return std::max(column, time) - std::min(column, time); });
    found_.time = has_day ? time : other;
    found_.time_of_day = has_day ? other : time;
    return absl::OkStatus();
  }

  // A column such as "watch_time" may or may not say when an event happened, so unless its values
  // bear that out the user must decide.
  absl::Status GuessTimeByValues() {
    const std::vector<size_t> free = FreeColumns();
    const size_t ids_to_find = (user_ ? 0 : 1) + (item_ ? 0 : 1);
    if (free.size() <= ids_to_find) return absl::OkStatus();
    const bool headed = !form_.names.empty();
    const auto has_dates = [&](size_t column) { return NearlyAll(Values(column), IsDate); };
    const auto is_suggested = [&](size_t column) {
      return NameSuggestsTime(NameOf(form_, column));
    };
    std::vector<size_t> likely = free;
    std::erase_if(likely, [&](size_t column) { return !NearlyAll(Values(column), LooksLikeTime); });
    // Long ids look like Unix times too. Without a header, dates go before them, and the first two
    // columns are seldom the time.
    if (!headed && std::ranges::any_of(likely, has_dates)) {
      std::erase_if(likely, std::not_fn(has_dates));
    } else if (!headed && likely.size() > 1 && likely.back() >= 2) {
      std::erase_if(likely, [](size_t column) { return column < 2; });
    }
    const auto suggested = std::ranges::find_if(free, is_suggested);
    if (likely.size() == 1 && (!headed || has_dates(likely[0]) || is_suggested(likely[0]))) {
      found_.time = likely[0];
      if (headed)
        found_.guesses.push_back(
            Text(Named(likely[0]), " counts as the time; data.columns.time chooses"));
    } else if (!likely.empty() || suggested != free.end()) {
      return BadInput("column ", Named(likely.empty() ? *suggested : likely.back()),
                      " could be the time; set data.columns.time to it, to another, or to none");
    } else if (ids_to_find > 0) {
      return BadInput(
          "this could be a table without a header, but no column is plainly a time; set "
          "data.columns.user, data.columns.item and data.columns.time to numbers from 1 (the last "
          "may be none)");
    }
    return absl::OkStatus();
  }

  bool CountsRows(size_t column) const {
    const Fields values = Values(column);
    int64_t next = 0;
    return values.size() > 2 && std::ranges::all_of(values, [&](const std::string& value) {
             return value == std::to_string(next++);
           });
  }

  // Without a header, the user and the item are the first columns that could hold ids.
  absl::Status GuessIdsByPlace() {
    std::vector<size_t> free = FreeColumns();
    const size_t ids_to_find = (user_ ? 0 : 1) + (item_ ? 0 : 1);
    std::erase_if(free, [&](size_t column) { return NearlyAll(Values(column), IsFractional); });
    if (free.size() > ids_to_find && free.front() == 0 && CountsRows(0)) free.erase(free.begin());
    if (free.size() < ids_to_find)
      return item_ ? NoSuchColumn(form_, kUserRole, KeyOf(kUserRole))
                   : NoSuchColumn(form_, kItemRole, KeyOf(kItemRole));
    const size_t user = user_.value_or(free.front());
    const size_t item = item_.value_or(free[ids_to_find - 1]);
    found_.guesses.push_back(Text("there is no header, so column ", user + 1,
                                  " counts as the user and column ", item + 1,
                                  " as the item; data.columns.user and data.columns.item choose"));
    user_ = user;
    item_ = item;
    return absl::OkStatus();
  }

  // Unless a filter needs it, a column that cannot be told is no fault.
  absl::StatusOr<Column> ForFilter(const Role& role, const std::string& wanted, bool needed) const {
    absl::StatusOr<Column> column = Lookup(role, wanted);
    if (!needed && wanted.empty()) return column.value_or(Column());
    if (column.ok() && !*column) return NoSuchColumn(form_, role, KeyOf(role));
    return column;
  }

  const TableForm& form_;
  const std::vector<Row>& sample_;
  const LogSource& source_;
  const LogColumns& wanted_;
  Column user_;
  Column item_;
  EventColumns found_;
};

}  // namespace

TableHints HintsFor(const LogSource& source) {
  return {.format = source.format,
          .delimiter = source.delimiter,
          .header = source.header,
          .columns = {{{kUserRole, kSessionRole}, source.columns.user},
                      {{kItemRole}, source.columns.item},
                      {{kTimeRole}, source.columns.time, false}}};
}

absl::StatusOr<EventColumns> FindEventColumns(const TableForm& form, const std::vector<Row>& sample,
                                              const LogSource& source) {
  return Finder(form, sample, source).Find();
}

bool IsMissing(std::string_view id, const LogSource& source) {
  return id.empty() || std::ranges::any_of(source.missing, [&](const std::string& missing) {
           return missing.size() == id.size() && missing[0] == id[0] && missing == id;
         });
}

}  // namespace reel::internal
