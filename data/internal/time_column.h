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

  // Each file's numbers keep to one unit, which is that of most of its `sample`. The order of dates
  // is the same in all files.
  void StartFile(std::string_view column_name, const std::vector<std::string>& sample);

  // An error has no place, and adds nothing.
  absl::Status Add(std::string_view text);

  // Whether some date so far could be read in another order.
  bool in_doubt() const { return !month_first_readings_.empty() || year_first_.has_value(); }

  // In the order that they were added. An error if the doubt remains.
  absl::StatusOr<std::vector<Timestamp>> Finish();

  // After Finish: how they were written, as in "milliseconds".
  std::string Describe() const;

 private:
  struct File {
    // Where its times start.
    size_t first = 0;
    std::optional<TimeUnit> unit;
    bool has_dates = false;
    // Whether some number is no plausible Unix time, and so cannot stand beside dates.
    bool has_odd_numbers = false;
    // Whether every number could be a date as digits, such as 20240131, or a spreadsheet's.
    bool all_digit_dates = true;
    bool all_spreadsheet_days = true;
    // Numbers in a spreadsheet's range may as well be seconds, unless they have a fraction or their
    // column is called a date.
    bool suggests_days = false;
  };

  // What the dates span if they are read with the year first.
  struct YearFirst {
    std::string example;
    int64_t earliest;
    int64_t latest;
  };

  absl::Status AddNumber(std::string_view text, absl::int128 billionths);
  absl::Status AddDate(std::string_view text, const DateReadings& readings);
  void Settle(DateOrder order, std::string_view text);
  void FollowYearFirst(std::string_view text, std::optional<Timestamp> reading);
  void EndFile();

  TimeUnit given_unit_;
  DateOrder given_order_;
  DateOrder order_;
  // Whether some date is not the same in every order, as those of ISO 8601 are.
  bool order_matters_ = false;
  // The date that settled the order, or else the first that is in doubt.
  std::string example_;
  File file_;
  std::set<std::string_view> forms_;
  std::vector<Timestamp> times_;
  // Of the dates in doubt, by their places in times_, which has them day first.
  std::vector<std::pair<size_t, Timestamp>> month_first_readings_;
  // For as long as every time could be such a date.
  std::optional<YearFirst> year_first_;
};

// The Unix seconds of one time, written as in a log. `name` starts an error.
absl::StatusOr<int64_t> ParseTime(std::string_view name, std::string_view text);

// Whether `text` is a date in words or with separators.
bool IsDate(std::string_view text);
// Whether it is that, a date as digits, or a number that would be a Unix time from 1985 to 2065.
bool LooksLikeTime(std::string_view text);

}  // namespace reel::internal
