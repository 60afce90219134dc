#include "reel/data/read_log.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/data/internal/event_columns.h"
#include "reel/data/internal/time_column.h"
#include "reel/data/internal/timestamp.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::EventColumns;
using internal::Fields;
using internal::LineReader;
using internal::Quoted;
using internal::Text;

struct Reason {
  const char* key;
  const char* words;
};

constexpr Reason kNoUser = {"no_user", "without a user"};
constexpr Reason kNoItem = {"no_item", "without an item"};
constexpr Reason kMalformed = {"malformed", "malformed"};
constexpr Reason kEventType = {"event_type", "of other event types"};
constexpr Reason kRating = {"rating", "without the minimum rating"};
constexpr Reason kRepeat = {"repeat", "repeating the event before"};
constexpr Reason kCore = {"k_core", "outside the k-core"};

bool HasZeroByte(const std::string& text) { return text.find('\0') != std::string::npos; }

// As a spreadsheet shortens a long number: 1.23457E+11.
bool IsRoundedNumber(std::string_view id) {
  return id.size() > 2 && id.find("E+") != std::string_view::npos && internal::ParseBillionths(id);
}

std::optional<std::string_view> FindRoundedId(const Vocabulary& ids) {
  for (int32_t index = 0; index < ids.size(); ++index) {
    if (IsRoundedNumber(ids[index])) return ids[index];
  }
  return std::nullopt;
}

// Gathers the events of one file after another.
class LogReader {
 public:
  LogReader(LogSource source, LogReading& reading)
      : source_(std::move(source)),
        reading_(reading),
        times_(source_.time_unit, source_.date_order) {}

  absl::Status ReadFile(const std::string& path) {
    LineReader lines(path, source_.encoding);
    FileReading& file = reading_.files.emplace_back(FileReading{lines.name()});
    absl::Status outcome = ReadAnyForm(lines, file);
    // What a file that is cut short seems to hold is beside the point.
    REEL_RETURN_IF_ERROR(lines.status());
    file.encoding = lines.stream().encoding();
    file.gzipped = lines.stream().gzipped();
    if (file.encoding == internal::TextStream::kGuessedLatin1)
      Warn("bytes that are not UTF-8 were read as Latin-1; data.encoding chooses");
    return outcome;
  }

  absl::StatusOr<Log> Finish() {
    REEL_ASSIGN_OR_RETURN(std::vector<Timestamp> times,
                          internal::At(first_doubt_, times_.Finish()));
    const size_t timed_events = times.size();
    builder_.SetTimes(std::move(times));
    BreakTies(timed_events);
    reading_.time_unit = times_.Describe();
    const Thinned thinned = builder_.Thin(source_.filter.thinning);
    Skip(kRepeat, thinned.repeats);
    Skip(kCore, thinned.outside_core);
    Log log = builder_.Build();
    if (log.events() == 0) {
      return BadInput(
          source_.Name(), ": the log holds no events",
          reading_.skipped.empty() ? "" : "; rows were skipped: " + reading_.DescribeSkipped(),
          reading_.skipped.contains(kEventType.key) ? "; " + TypesFound() : "");
    }
    WarnOfOddities(log);
    return log;
  }

 private:
  // The sort by time keeps whatever order ties are put in here.
  void BreakTies(size_t timed_events) {
    if (order_keys_.empty() && (!source_.shuffle_ties || timed_events == 0)) return;
    std::vector<size_t> places(std::max(timed_events, order_keys_.size()));
    std::iota(places.begin(), places.end(), 0);
    if (source_.shuffle_ties) Random(0).Shuffle(std::span(places));
    if (!order_keys_.empty())
      std::ranges::stable_sort(places, {}, [&](size_t place) { return order_keys_[place]; });
    builder_.Reorder(places);
  }

  absl::Status ReadAnyForm(LineReader& lines, FileReading& file) {
    REEL_ASSIGN_OR_RETURN(internal::TableForm form,
                          DetectTable(lines, internal::HintsFor(source_)));
    // Of a table that was cut into parts, only the first has the header.
    if (form.names.empty() && form.delimiter == latest_form_.delimiter &&
        form.width == latest_form_.width)
      form.names = latest_form_.names;
    latest_form_ = form;
    file.format = form.format;
    file.delimiter = form.delimiter;
    file.header_line = form.header_line;
    file.names = form.names;
    if (form.format == LogFormat::kSequences) return ReadSequences(lines);
    return form.width == 0 ? absl::OkStatus() : ReadTable(lines, form, file);
  }

  absl::Status ReadSequences(LineReader& lines) {
    if (lines.Peek() == nullptr) return absl::OkStatus();
    if (source_.filter.min_rating || !source_.filter.events.empty() ||
        !source_.columns.order.empty())
      return BadInput(lines.name(), ": sequences have no columns to filter or order by");
    REEL_RETURN_IF_ERROR(AgreeOnTimes(lines, false));
    std::vector<absl::string_view> words;
    for (const std::string* line = nullptr; (line = lines.Peek()) != nullptr; lines.Skip()) {
      words.clear();
      for (const auto word : absl::StrSplit(*line, absl::ByAnyChar(" \t"), absl::SkipEmpty()))
        words.push_back(word);
      if (HasZeroByte(*line)) {
        REEL_RETURN_IF_ERROR(Malformed(lines, lines.line_number(), "found a zero byte"));
        continue;
      }
      if (words.size() == 1) {
        REEL_RETURN_IF_ERROR(
            Malformed(lines, lines.line_number(),
                      "expected a user and then items, got only " + Quoted(std::string(words[0]))));
      }
      for (size_t i = 1; i < words.size(); ++i)
        builder_.Add({words[0].data(), words[0].size()}, {words[i].data(), words[i].size()});
    }
    return absl::OkStatus();
  }

  absl::Status ReadTable(LineReader& lines, const internal::TableForm& form, FileReading& file) {
    constexpr size_t kSampleRows = 1000;
    internal::Table table(lines, form);
    const std::vector<internal::Row> sample = table.Peek(kSampleRows);
    const absl::StatusOr<EventColumns> columns = FindEventColumns(form, sample, SourceFor(form));
    if (!columns.ok()) {
      const bool names_ids = !ColumnsFor(form.names, internal::kUserRole).empty() ||
                             !ColumnsFor(form.names, internal::kItemRole).empty();
      return lines.FaultAt(form.header_line > 0 ? form.header_line : lines.line_number(),
                           columns.status().message(),
                           names_ids ? "" : internal::AdviceOnSequences(form.delimiter));
    }
    const auto name = [&](internal::Column column) { return column ? NameOf(form, *column) : ""; };
    file.columns = {name(columns->user),   name(columns->item),  name(columns->time),
                    name(columns->rating), name(columns->event), name(columns->order)};
    for (const std::string& guess : columns->guesses) Warn(guess);
    other_times_ = columns->other_times;
    REEL_RETURN_IF_ERROR(AgreeOnTimes(lines, columns->time.has_value()));
    if (const internal::Column time = columns->time)
      times_.StartFile(file.columns.time, ValuesIn(sample, *time));

    for (internal::Row row; table.Next(row);) {
      const absl::Status added =
          row.flaw.empty() ? AddRow(row.fields, *columns) : BadInput(row.flaw);
      if (!added.ok())
        REEL_RETURN_IF_ERROR(Malformed(lines, row.line, std::string(added.message())));
      if (first_doubt_.empty() && times_.in_doubt())
        first_doubt_ = Text(lines.name(), ":", row.line);
    }
    return absl::OkStatus();
  }

  // The choice between users and sessions depends on the rows, so later files follow the first.
  LogSource SourceFor(const internal::TableForm& form) const {
    LogSource source = source_;
    const std::string& first_choice = reading_.files.front().columns.user;
    if (source.columns.user.empty() && !first_choice.empty() &&
        std::ranges::count(form.names, first_choice) == 1)
      source.columns.user = first_choice;
    return source;
  }

  // An error says why the row is malformed.
  absl::Status AddRow(const Fields& row, const EventColumns& columns) {
    const std::string& user = row[columns.user];
    const std::string& item = row[columns.item];
    if (internal::IsMissing(user, source_)) return Skipped(kNoUser);
    if (internal::IsMissing(item, source_)) return Skipped(kNoItem);
    if (HasZeroByte(user) || HasZeroByte(item))
      return BadInput("the ", HasZeroByte(user) ? "user" : "item", " is not a text or a number");
    if (columns.event && !KeepsEventType(row[*columns.event])) return Skipped(kEventType);
    if (columns.rating && source_.filter.min_rating) {
      REEL_ASSIGN_OR_RETURN(const bool kept, KeepsRating(row[*columns.rating]));
      if (!kept) return Skipped(kRating);
    }
    const auto order_key =
        columns.order ? internal::ParseBillionths(row[*columns.order]) : std::nullopt;
    if (columns.order && !order_key)
      return BadInput("the order ", Quoted(row[*columns.order]), " is not a number");
    if (columns.time) {
      const std::string& time = row[*columns.time];
      const bool in_two = columns.time_of_day && !row[*columns.time_of_day].empty();
      REEL_RETURN_IF_ERROR(in_two ? times_.Add(time + ' ' + row[*columns.time_of_day])
                                  : times_.Add(time));
    }
    if (order_key) order_keys_.push_back(*order_key);
    builder_.Add(user, item);
    return absl::OkStatus();
  }

  absl::StatusOr<bool> KeepsRating(const std::string& text) const {
    if (internal::IsMissing(text, source_)) return false;
    double rating = 0;
    if (!absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &rating) ||
        !std::isfinite(rating))
      return BadInput("the rating ", Quoted(text), " is not a number");
    return rating >= source_.filter.min_rating;
  }

  bool KeepsEventType(const std::string& type) {
    constexpr size_t kMostTypes = 100;
    const std::vector<std::string>& kept = source_.filter.events;
    const bool named = std::ranges::find(kept, type) != kept.end();
    if (named || reading_.event_types.size() < kMostTypes || reading_.event_types.contains(type))
      ++reading_.event_types[type];
    return named || kept.empty();
  }

  std::string TypesFound() const {
    Fields types;
    for (const auto& [type, count] : reading_.event_types) types.push_back(type);
    return "the event types are " + internal::Listed(types);
  }

  absl::Status AgreeOnTimes(const LineReader& lines, bool has_times) {
    if (std::exchange(has_times_, has_times).value_or(has_times) == has_times)
      return absl::OkStatus();
    return BadInput(
        lines.name(), ": this file has ",
        has_times ? "times, and those before it have none" : "no times, and those before it do",
        "; data.columns.time=none keeps the files' order");
  }

  absl::Status Malformed(const LineReader& lines, int64_t line, const std::string& cause) {
    if (!source_.skip_malformed)
      return lines.FaultAt(line, cause, " (data.skip_malformed=true skips such rows)");
    if (!reading_.skipped.contains(kMalformed.key))
      Warn(Text("the first malformed row is ", lines.FaultAt(line, cause).message()));
    return Skipped(kMalformed);
  }

  void Skip(const Reason& reason, int64_t rows) {
    if (rows > 0) reading_.skipped[reason.key] += rows;
  }

  absl::Status Skipped(const Reason& reason) {
    Skip(reason, 1);
    return absl::OkStatus();
  }

  void Warn(const std::string& warning) {
    if (std::ranges::count(reading_.warnings, warning) == 0) reading_.warnings.push_back(warning);
  }

  void WarnOfOddities(const Log& log) {
    constexpr int64_t kYear = 365 * 24 * 3600;
    for (const std::string& type : source_.filter.events) {
      if (!reading_.event_types.contains(type))
        Warn(Text("no event has the type ", Quoted(type), "; ", TypesFound()));
    }
    for (const Vocabulary* ids : {&log.users(), &log.items()}) {
      if (const std::optional<std::string_view> id = FindRoundedId(*ids))
        Warn(Text("the id ", Quoted(*id),
                  " looks rounded by a spreadsheet, which merges ids; export its column as text"));
    }
    const auto range = log.time_range();
    if (range && source_.time_unit == TimeUnit::kAuto &&
        (range->second < kYear || range->first > 300 * kYear))
      Warn("these do not look like Unix times; their order holds, but unless they are in " +
           reading_.time_unit + ", set data.time_unit");
    if (range && range->first >= 0 && range->first < kYear && range->second > 15 * kYear)
      Warn(
          "some times lie in 1970, as a placeholder of 0 does; their events count as the earliest");
    if (2 * log.ties() > log.events() - log.users().size() && order_keys_.empty() &&
        !source_.shuffle_ties) {
      Warn(Text(log.ties(), " of ", log.events(),
                " events have the time of the user's event before, so the model learns the file's "
                "order and is scored on it; ",
                other_times_.empty() ? "if that order means nothing, set data.shuffle_ties=true"
                                     : "if " + Quoted(other_times_.front()) +
                                           " gives the true order, set data.columns.order to it"));
    }
    if (const auto dropped = reading_.skipped.find(kCore.key);
        dropped != reading_.skipped.end() && dropped->second > log.events())
      Warn(Text("the k-core keeps only ", log.events(), " of ", log.events() + dropped->second,
                " events; try a lower data.filter.k_core"));
  }

  LogSource source_;
  LogReading& reading_;
  LogBuilder builder_;
  internal::TimeColumn times_;
  // Of every event, if there is a column for them.
  std::vector<absl::int128> order_keys_;
  internal::TableForm latest_form_;
  std::optional<bool> has_times_;
  // The place of the first date that could be read in two ways.
  std::string first_doubt_;
  Fields other_times_;
};

}  // namespace

int64_t LogReading::total_skipped() const {
  int64_t total = 0;
  for (const auto& [reason, rows] : skipped) total += rows;
  return total;
}

std::string LogReading::DescribeSkipped() const {
  std::string text;
  for (const auto& [key, words] :
       {kNoUser, kNoItem, kMalformed, kEventType, kRating, kRepeat, kCore}) {
    if (skipped.contains(key)) text += Text(text.empty() ? "" : ", ", skipped.at(key), " ", words);
  }
  return text;
}

absl::StatusOr<Log> ReadLog(const LogSource& source) {
  LogReading unwanted;
  return ReadLog(source, unwanted);
}

absl::StatusOr<Log> ReadLog(const LogSource& source, LogReading& reading) {
  REEL_ASSIGN_OR_RETURN(const std::vector<std::string> files, source.Files());
  reading = {};
  LogReader reader(source, reading);
  for (const std::string& path : files) REEL_RETURN_IF_ERROR(reader.ReadFile(path));
  return reader.Finish();
}

}  // namespace reel
