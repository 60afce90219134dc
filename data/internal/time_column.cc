#include "reel/data/internal/time_column.h"

#include <algorithm>
#include <map>
#include <span>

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
  if (order == DateOrder::kYearFirst) return "year-first";
  return order == DateOrder::kDayFirst ? "day-first" : "month-first";
}

// 20240131, 202401310826 or 20240131082600, from 1970 to 2099.
std::optional<Timestamp> AsDigitDate(std::string_view text) {
  const bool possible = (text.size() == 8 || text.size() == 12 || text.size() == 14) &&
                        text >= "1970" && text < "2100" &&
                        std::ranges::all_of(text, absl::ascii_isdigit);
  return possible ? ParseDate(text).day_first : std::nullopt;
}

// From 1990 to 2063.
bool IsInSpreadsheetRange(absl::int128 billionths) {
  return billionths >= 32'874 * kBillion && billionths < 60'000 * kBillion;
}

// From 1985 to 2065.
bool IsPlausible(Timestamp time) {
  return time.seconds >= 473'385'600 && time.seconds < 3'000'000'000;
}

absl::Status MixedForms(std::string_view text) {
  return BadInput(
      "with ", Quoted(text),
      " the file has both dates and numbers that are no Unix times; see data.time_unit");
}

}  // namespace

void TimeColumn::StartFile(std::string_view column_name, const std::vector<std::string>& sample) {
  EndFile();
  file_ = {
      .first = times_.size(),
      .suggests_days = absl::StrContains(absl::AsciiStrToLower(std::string(column_name)), "date")};
  std::map<TimeUnit, int64_t> votes;
  int64_t most = 0;
  for (const std::string& text : sample) {
    const std::optional<absl::int128> number = ParseBillionths(text);
    if (!number || ++votes[UnitBySize(*number)] <= most) continue;
    ++most;
    file_.unit = UnitBySize(*number);
  }
}

absl::Status TimeColumn::Add(std::string_view text) {
  if (const auto billionths = ParseBillionths(text)) return AddNumber(text, *billionths);
  const DateReadings readings = ParseDate(text);
  if (readings.any()) return AddDate(text, readings);
  return text.empty() ? BadInput("the time is empty")
                      : BadInput(Quoted(text), " is not a Unix time or a date");
}

absl::Status TimeColumn::AddNumber(std::string_view text, absl::int128 billionths) {
  const bool guessed = given_unit_ == TimeUnit::kAuto;
  const TimeUnit unit = guessed ? UnitBySize(billionths) : given_unit_;
  if (guessed && file_.unit && unit != file_.unit) {
    return BadInput("by its size, the time ", Quoted(text), " is in ", NameOf(unit),
                    ", and the others in ", NameOf(*file_.unit),
                    "; if all have one unit, set data.time_unit");
  }
  const std::optional<Timestamp> time = ToTimestamp(billionths, unit);
  if (!time)
    return BadInput("the time ", Quoted(text), " is too large to be in ", NameOf(unit),
                    "; check data.time_unit");
  const bool odd = guessed && !IsPlausible(*time);
  if (odd && file_.has_dates) return MixedForms(text);
  times_.push_back(*time);
  year_first_.reset();
  file_.unit = unit;
  file_.has_odd_numbers |= odd;
  file_.all_digit_dates = file_.all_digit_dates && guessed && AsDigitDate(text);
  file_.all_spreadsheet_days &= guessed && IsInSpreadsheetRange(billionths);
  file_.suggests_days |= time->nanoseconds != 0;
  return absl::OkStatus();
}

absl::Status TimeColumn::AddDate(std::string_view text, const DateReadings& readings) {
  if (file_.has_odd_numbers) return MixedForms(text);
  const auto& [day_first, month_first, year_first, has_short_year] = readings;
  if (order_ == DateOrder::kAuto && !day_first != !month_first)
    Settle(day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst, text);
  std::optional<Timestamp> time = order_ == DateOrder::kMonthFirst ? month_first : day_first;
  if (order_ == DateOrder::kYearFirst) time = year_first;
  if (!time && order_ == DateOrder::kAuto)
    return BadInput(Quoted(text), " is a date only with data.date_order=year-first");
  if (!time) {
    return BadInput(Quoted(text), " is not a ", NameOf(order_), " date, as ",
                    given_order_ == DateOrder::kAuto
                        ? Quoted(example_) + " before it is; see data.date_order"
                        : "data.date_order says");
  }
  if (order_ == DateOrder::kAuto && month_first && month_first != day_first) {
    if (month_first_readings_.empty()) example_ = text;
    month_first_readings_.emplace_back(times_.size(), *month_first);
  }
  if (given_order_ == DateOrder::kAuto)
    FollowYearFirst(text, has_short_year ? year_first : std::nullopt);
  file_.has_dates = true;
  order_matters_ |= day_first != month_first || day_first != year_first;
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

void TimeColumn::FollowYearFirst(std::string_view text, std::optional<Timestamp> reading) {
  if (!reading) {
    year_first_.reset();
  } else if (times_.empty()) {
    year_first_ = {std::string(text), reading->seconds, reading->seconds};
  } else if (year_first_) {
    year_first_->earliest = std::min(year_first_->earliest, reading->seconds);
    year_first_->latest = std::max(year_first_->latest, reading->seconds);
  }
}

// Dates as digits and a spreadsheet's days were taken for Unix times, from which their numbers can
// be had back.
void TimeColumn::EndFile() {
  if (file_.has_dates) forms_.insert("dates");
  if (!file_.unit) return;
  const std::span times = std::span(times_).subspan(file_.first);
  if (!file_.has_dates && file_.all_digit_dates) {
    forms_.insert("dates as digits");
    for (Timestamp& time : times) {
      const int64_t number = file_.unit == TimeUnit::kSeconds
                                 ? time.seconds
                                 : time.seconds * 1000 + time.nanoseconds / 1'000'000;
      time = AsDigitDate(std::to_string(number)).value_or(time);
    }
  } else if (!file_.has_dates && file_.all_spreadsheet_days && file_.suggests_days) {
    forms_.insert(NameOf(TimeUnit::kSpreadsheetDays));
    for (Timestamp& time : times)
      time = ToTimestamp(time.seconds * kBillion + time.nanoseconds, TimeUnit::kSpreadsheetDays)
                 .value_or(time);
  } else {
    forms_.insert(NameOf(*file_.unit));
  }
}

absl::StatusOr<std::vector<Timestamp>> TimeColumn::Finish() {
  EndFile();
  // Nearly any 31/01/24 could be in 2031, so that reading is raised only if it makes a shorter log.
  if (year_first_) {
    const auto [earliest, latest] = std::ranges::minmax(times_);
    if (year_first_->latest - year_first_->earliest < latest.seconds - earliest.seconds)
      return BadInput(Quoted(year_first_->example),
                      " could start with its year; set data.date_order to year-first, day-first or "
                      "month-first");
  }
  if (!month_first_readings_.empty()) {
    return BadInput(Quoted(example_),
                    " could be day first or month first, and no other date tells; set "
                    "data.date_order to day-first or month-first");
  }
  return std::move(times_);
}

std::string TimeColumn::Describe() const {
  std::string text;
  for (const std::string_view form : forms_) {
    const bool ordered = form == "dates" && order_matters_ && order_ != DateOrder::kAuto;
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
                    " could be read in two ways; write it as in 2024-01-31");
  REEL_ASSIGN_OR_RETURN(const std::vector<Timestamp> times, column.Finish());
  return times.front().seconds;
}

bool IsDate(std::string_view text) { return ParseDate(text).any() && !ParseBillionths(text); }

bool LooksLikeTime(std::string_view text) {
  const std::optional<absl::int128> number = ParseBillionths(text);
  if (!number) return IsDate(text);
  return IsPlausible(ToTimestamp(*number, UnitBySize(*number)).value_or(Timestamp())) ||
         AsDigitDate(text);
}

}  // namespace reel::internal
