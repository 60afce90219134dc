#include "reel/data/internal/parse_log.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "reel/core/internal/status.h"
#include "reel/data/internal/thin.h"
#include "reel/data/internal/timestamp.h"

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

// Gathers the events of one file after another.
class LogReader {
 public:
  LogReader(LogSource source, Parallelism parallelism, LogReading& reading)
      : source_(std::move(source)),
        parallelism_(parallelism),
        reading_(reading),
        log_{.times = TimeColumn(source_.time_unit, source_.date_order)} {}

  absl::Status ReadFile(const std::string& path) {
    LineReader lines(path, source_.encoding);
    FileReading& file = reading_.files.emplace_back(FileReading{lines.name()});
    const absl::StatusOr<EventColumns> columns = StartFile(lines, file);
    // What a file that is cut short seems to hold is beside the point.
    REEL_RETURN_IF_ERROR(lines.status());
    REEL_RETURN_IF_ERROR(columns.status());
    if (form_.format == LogFormat::kSequences || form_.width > 0) {
      const auto on_block = [&](const ParsedBlock& block, int64_t first_line) {
        return Note(block, first_line, lines);
      };
      REEL_RETURN_IF_ERROR(
          ReadBlocks(lines, BlockParser(source_, form_, *columns), parallelism_, on_block, log_));
    }
    file.encoding = lines.stream().encoding();
    file.gzipped = lines.stream().gzipped();
    if (file.encoding == TextStream::kGuessedLatin1)
      Warn("bytes that are not UTF-8 were read as Latin-1; data.encoding chooses");
    return absl::OkStatus();
  }

  absl::StatusOr<Log> Finish() {
    REEL_RETURN_IF_ERROR(
        At(first_doubt_, log_.times.Finish(log_.store.times(), parallelism_.threads)));
    reading_.time_unit = log_.times.Describe();
    Histories histories = std::move(log_.store).Group(source_.shuffle_ties, parallelism_.threads);
    const Thinned thinned = Thin(source_.filter.thinning, histories);
    Skip(kRepeat, thinned.repeats);
    Skip(kCore, thinned.outside_core);
    Log log = std::move(histories).Finish();
    if (log.events() == 0) {
      return BadInput(
          source_.Name(), ": the log holds no events",
          reading_.skipped.empty() ? "" : "; rows were skipped: " + reading_.DescribeSkipped(),
          reading_.skipped.contains(kSkipNames[kEventType].key) ? "; " + TypesFound() : "");
    }
    WarnOfOddities(log);
    return log;
  }

 private:
  // Works out the file's form, and moves `lines` to its first event.
  absl::StatusOr<EventColumns> StartFile(LineReader& lines, FileReading& file) {
    REEL_ASSIGN_OR_RETURN(TableForm form, DetectTable(lines, HintsFor(source_)));
    // Of a table that was cut into parts, only the first has the header.
    if (form.names.empty() && form.delimiter == form_.delimiter && form.width == form_.width)
      form.names = form_.names;
    form_ = form;
    file.format = form.format;
    file.delimiter = form.delimiter;
    file.header_line = form.header_line;
    file.names = form.names;
    if (form.width > 0) return StartTable(lines, form, file);
    if (form.format == LogFormat::kSequences) REEL_RETURN_IF_ERROR(StartSequences(lines));
    return EventColumns();
  }

  absl::Status StartSequences(LineReader& lines) {
    if (lines.Peek() == nullptr) return absl::OkStatus();
    if (source_.filter.min_rating || !source_.filter.events.empty() ||
        !source_.columns.order.empty())
      return BadInput(lines.name(), ": sequences have no columns to filter or order by");
    return AgreeOnTimes(lines, false);
  }

  absl::StatusOr<EventColumns> StartTable(LineReader& lines, const TableForm& form,
                                          FileReading& file) {
    constexpr size_t kSampleRows = 1000;
    const std::vector<Row> sample = Table(lines, form).Peek(kSampleRows);
    absl::StatusOr<EventColumns> columns = FindEventColumns(form, sample, SourceFor(form));
    if (!columns.ok()) {
      const bool names_ids =
          !ColumnsFor(form.names, kUserRole).empty() || !ColumnsFor(form.names, kItemRole).empty();
      return lines.FaultAt(form.header_line > 0 ? form.header_line : lines.line_number(),
                           columns.status().message(),
                           names_ids ? "" : AdviceOnSequences(form.delimiter));
    }
    const auto name = [&](Column column) { return column ? NameOf(form, *column) : ""; };
    file.columns = {name(columns->user),   name(columns->item),  name(columns->time),
                    name(columns->rating), name(columns->event), name(columns->order)};
    for (const std::string& guess : columns->guesses) Warn(guess);
    other_times_ = columns->other_times;
    REEL_RETURN_IF_ERROR(AgreeOnTimes(lines, columns->time.has_value()));
    if (const Column time = columns->time)
      log_.times.StartFile(file.columns.time, ValuesIn(sample, *time));
    return columns;
  }

  // The choice between users and sessions depends on the rows, so later files follow the first.
  LogSource SourceFor(const TableForm& form) const {
    LogSource source = source_;
    const std::string& first_choice = reading_.files.front().columns.user;
    if (source.columns.user.empty() && !first_choice.empty() &&
        std::ranges::count(form.names, first_choice) == 1)
      source.columns.user = first_choice;
    return source;
  }

  // Adds all of a block but its events to the reading.
  absl::Status Note(const ParsedBlock& block, int64_t first_line, const LineReader& lines) {
    if (block.first_malformed) {
      const auto& [line, cause] = *block.first_malformed;
      if (!source_.skip_malformed)
        return lines.FaultAt(first_line + line, cause,
                             " (data.skip_malformed=true skips such rows)");
      if (!reading_.skipped.contains(kSkipNames[kMalformed].key))
        Warn(
            Text("the first malformed row is ", lines.FaultAt(first_line + line, cause).message()));
    }
    for (size_t reason = 0; reason < block.skipped.size(); ++reason)
      Skip(static_cast<SkipReason>(reason), block.skipped[reason]);
    for (const auto& [type, rows] : block.event_types) CountEventType(type, rows);
    if (first_doubt_.empty() && block.first_doubt)
      first_doubt_ = Text(lines.name(), ":", first_line + *block.first_doubt);
    return absl::OkStatus();
  }

  void CountEventType(const std::string& type, int64_t rows) {
    constexpr size_t kMostTypes = 100;
    if (reading_.event_types.size() < kMostTypes || reading_.event_types.contains(type) ||
        std::ranges::count(source_.filter.events, type) > 0)
      reading_.event_types[type] += rows;
  }

  std::string TypesFound() const {
    Fields types;
    for (const auto& [type, count] : reading_.event_types) types.push_back(type);
    return "the event types are " + Listed(types);
  }

  absl::Status AgreeOnTimes(const LineReader& lines, bool has_times) {
    if (std::exchange(has_times_, has_times).value_or(has_times) == has_times)
      return absl::OkStatus();
    return BadInput(
        lines.name(), ": this file has ",
        has_times ? "times, and those before it have none" : "no times, and those before it do",
        "; data.columns.time=none keeps the files' order");
  }

  void Skip(SkipReason reason, int64_t rows) {
    if (rows > 0) reading_.skipped[kSkipNames[reason].key] += rows;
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
    if (2 * log.ties() > log.events() - log.users().size() && source_.columns.order.empty() &&
        !source_.shuffle_ties) {
      Warn(Text(log.ties(), " of ", log.events(),
                " events have the time of the user's event before, so the model learns the file's "
                "order and is scored on it; ",
                other_times_.empty() ? "if that order means nothing, set data.shuffle_ties=true"
                                     : "if " + Quoted(other_times_.front()) +
                                           " gives the true order, set data.columns.order to it"));
    }
    if (const auto dropped = reading_.skipped.find(kSkipNames[kCore].key);
        dropped != reading_.skipped.end() && dropped->second > log.events())
      Warn(Text("the k-core keeps only ", log.events(), " of ", log.events() + dropped->second,
                " events; try a lower data.filter.k_core"));
  }

  LogSource source_;
  Parallelism parallelism_;
  LogReading& reading_;
  LogSoFar log_;
  // Of the latest file.
  TableForm form_;
  std::optional<bool> has_times_;
  // The place of the first date that could be read in two ways.
  std::string first_doubt_;
  Fields other_times_;
};

}  // namespace

absl::StatusOr<Log> ParseLog(const LogSource& source, const std::vector<std::string>& files,
                             Parallelism parallelism, LogReading& reading) {
  reading = {};
  LogReader reader(source, parallelism, reading);
  for (const std::string& path : files) REEL_RETURN_IF_ERROR(reader.ReadFile(path));
  return reader.Finish();
}

}  // namespace reel::internal
