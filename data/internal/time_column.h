#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/numeric/int128.h>
#include <absl/status/statusor.h>

#include "reel/data/internal/date.h"
#include "reel/data/source.h"

namespace reel::internal {

// The times of a log. Some forms can only be told from the whole column, which may come down a
// pipe, so it reads each value as best it can and settles the rest at the end.
class TimeColumn {
 public:
  explicit TimeColumn(TimeUnit unit = TimeUnit::kAuto, DateOrder order = DateOrder::kAuto)
      : given_unit_(unit), given_order_(order), order_(order) {}

  // Each file keeps to one unit, which may differ from the others'.
  void StartFile(std::string_view column_name);

  // An error has no place, and adds nothing.
  absl::Status Add(std::string_view text);

  // Whether some date could still be day first or month first.
  bool in_doubt() const { return !month_first_readings_.empty(); }

  // In the order that they were added. An error if in_doubt().
  absl::StatusOr<std::vector<Timestamp>> Finish();

  // After Finish: how they were written, as in "milliseconds".
  std::string Describe() const;

 private:
  absl::Status AddNumber(std::string_view text, absl::int128 billionths);
  absl::Status AddDate(std::string_view text, const DateReadings& readings);
  void Settle(DateOrder order, std::string_view text);

  TimeUnit given_unit_;
  DateOrder given_order_;
  DateOrder order_;
  // The date that settled the order, or else the first that is in doubt.
  std::string example_;
  std::optional<TimeUnit> file_unit_;
  std::set<std::string_view> forms_;
  std::vector<Timestamp> times_;
  // Of the dates in doubt, by their places in times_, which has them day first.
  std::vector<std::pair<size_t, Timestamp>> month_first_readings_;
  // Whether every value so far could be a date as digits, such as 20240131, or a spreadsheet's.
  bool all_digit_dates_ = true;
  bool all_spreadsheet_days_ = true;
  // Numbers in a spreadsheet's range may as well be seconds, unless they have a fraction or their
  // column is called a date.
  bool suggests_days_ = false;
};

// The Unix seconds of one time, written as in a log. `name` starts an error.
absl::StatusOr<int64_t> ParseTime(std::string_view name, std::string_view text);

// Whether `text` is a date in words or with separators.
bool IsDate(std::string_view text);
// Whether it is that, or a number that would be a Unix time from 1985 to 2065.
bool LooksLikeTime(std::string_view text);

}  // namespace reel::internal
