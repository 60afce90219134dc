#include "reel/data/internal/time_column.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "reel/core/internal/status.h"
#include "reel/data/internal/timestamp.h"

namespace reel::internal {
namespace {

std::string_view NameOf(TimeUnit unit) {
  switch (unit) {
    case TimeUnit::kMilliseconds:
      return "milliseconds";
    case TimeUnit::kMicroseconds:
      return "microseconds";
    case TimeUnit::kNanoseconds:
      return "nanoseconds";
    case TimeUnit::kSpreadsheetDays:
      return "a spreadsheet's days";
    default:
      return "seconds";
  }
}

std::string_view NameOf(DateOrder order) {
  return order == DateOrder::kDayFirst ? "day-first" : "month-first";
}

// 20240131 or 20240131082600, from 1970 to 2099.
std::optional<Timestamp> AsDigitDate(std::string_view text) {
  const bool possible = (text.size() == 8 || text.size() == 14) && text >= "1970" &&
                        text < "2100" && std::ranges::all_of(text, absl::ascii_isdigit);
  return possible ? ParseDate(text).day_first : std::nullopt;
}

// From 1990 to 2063.
bool IsInSpreadsheetRange(absl::int128 billionths) {
  return billionths >= 32'874 * kBillion && billionths < 60'000 * kBillion;
}

}  // namespace

void TimeColumn::StartFile(std::string_view column_name) {
  file_unit_.reset();
  suggests_days_ =
      suggests_days_ || absl::StrContains(absl::AsciiStrToLower(std::string(column_name)), "date");
}

absl::Status TimeColumn::Add(std::string_view text) {
  if (const auto billionths = ParseBillionths(text)) return AddNumber(text, *billionths);
  const DateReadings readings = ParseDate(text);
  if (readings.day_first || readings.month_first) return AddDate(text, readings);
  return text.empty() ? BadInput("the time is empty")
                      : BadInput(Quoted(text), " is not a Unix time or a date");
}

absl::Status TimeColumn::AddNumber(std::string_view text, absl::int128 billionths) {
  const TimeUnit unit = given_unit_ == TimeUnit::kAuto ? UnitBySize(billionths) : given_unit_;
  if (file_unit_ && unit != file_unit_) {
    return BadInput("by its size, the time ", Quoted(text), " is in ", NameOf(unit),
                    ", and those before it in ", NameOf(*file_unit_),
                    "; if all have one unit, set data.time_unit");
  }
  const std::optional<Timestamp> time = ToTimestamp(billionths, unit);
  if (!time)
    return BadInput("the time ", Quoted(text), " is too large to be in ", NameOf(unit),
                    "; check data.time_unit");
  if (!std::exchange(file_unit_, unit)) forms_.insert(NameOf(unit));
  times_.push_back(*time);
  all_digit_dates_ = all_digit_dates_ && AsDigitDate(text);
  all_spreadsheet_days_ = all_spreadsheet_days_ && IsInSpreadsheetRange(billionths);
  suggests_days_ = suggests_days_ || time->nanoseconds != 0;
  return absl::OkStatus();
}

absl::Status TimeColumn::AddDate(std::string_view text, const DateReadings& readings) {
  const auto& [day_first, month_first] = readings;
  if (order_ == DateOrder::kAuto && !(day_first && month_first))
    Settle(day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst, text);
  const std::optional<Timestamp>& time = order_ == DateOrder::kMonthFirst ? month_first : day_first;
  if (!time) {
    return BadInput(Quoted(text), " is not a ", NameOf(order_), " date, as ",
                    given_order_ == DateOrder::kAuto
                        ? Quoted(example_) + " before it is; see data.date_order"
                        : "data.date_order says");
  }
  if (order_ == DateOrder::kAuto && month_first && month_first != day_first) {
    if (!in_doubt()) example_ = text;
    month_first_readings_.emplace_back(times_.size(), *month_first);
  }
  forms_.insert("dates");
  all_digit_dates_ = all_spreadsheet_days_ = false;
  times_.push_back(*time);
  return absl::OkStatus();
}

void TimeColumn::Settle(DateOrder order, std::string_view text) {
  order_ = order;
  example_ = text;
  for (const auto& [place, time] : std::exchange(month_first_readings_, {})) {
    if (order == DateOrder::kMonthFirst) times_[place] = time;
  }
}

absl::StatusOr<std::vector<Timestamp>> TimeColumn::Finish() {
  if (in_doubt()) {
    return BadInput(Quoted(example_),
                    " could be day first or month first, and no other date tells; set "
                    "data.date_order to day-first or month-first");
  }
  if (given_unit_ != TimeUnit::kAuto || times_.empty()) return std::move(times_);
  // These two were taken for Unix times, from which their numbers can be had back.
  if (all_digit_dates_) {
    constexpr int64_t kLeastOfNineDigits = 100'000'000;
    forms_ = {"dates as digits"};
    for (Timestamp& time : times_) {
      const int64_t number = time.seconds < kLeastOfNineDigits
                                 ? time.seconds
                                 : time.seconds * 1000 + time.nanoseconds / 1'000'000;
      time = AsDigitDate(std::to_string(number)).value_or(time);
    }
  } else if (all_spreadsheet_days_ && suggests_days_) {
    forms_ = {NameOf(TimeUnit::kSpreadsheetDays)};
    for (Timestamp& time : times_)
      time = ToTimestamp(time.seconds * kBillion + time.nanoseconds, TimeUnit::kSpreadsheetDays)
                 .value_or(time);
  }
  return std::move(times_);
}

std::string TimeColumn::Describe() const {
  std::string text;
  for (const std::string_view form : forms_) {
    const bool ordered = form == "dates" && order_ != DateOrder::kAuto;
    text +=
        Text(text.empty() ? "" : " and ", ordered ? NameOf(order_) : "", ordered ? " " : "", form);
  }
  return text;
}

absl::StatusOr<int64_t> ParseTime(std::string_view name, std::string_view text) {
  TimeColumn column;
  REEL_RETURN_IF_ERROR(At(name, column.Add(text)));
  if (column.in_doubt())
    return BadInput(name, ": ", Quoted(text),
                    " could be day first or month first; write the year first");
  REEL_ASSIGN_OR_RETURN(const std::vector<Timestamp> times, column.Finish());
  return times.front().seconds;
}

bool IsDate(std::string_view text) {
  const auto [day_first, month_first] = ParseDate(text);
  return (day_first || month_first) && !ParseBillionths(text);
}

bool LooksLikeTime(std::string_view text) {
  constexpr int64_t kYear1985 = 473'385'600;
  constexpr int64_t kYear2065 = 3'000'000'000;
  const std::optional<absl::int128> number = ParseBillionths(text);
  if (!number) return IsDate(text);
  const int64_t seconds = ToTimestamp(*number, UnitBySize(*number)).value_or(Timestamp()).seconds;
  return (seconds >= kYear1985 && seconds < kYear2065) || AsDigitDate(text);
}

}  // namespace reel::internal
