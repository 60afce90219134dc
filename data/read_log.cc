#include "reel/data/read_log.h"

#include <optional>
#include <vector>

#include "reel/core/internal/status.h"
#include "reel/data/internal/columns.h"
#include "reel/data/internal/csv.h"
#include "reel/data/internal/detect_format.h"
#include "reel/data/internal/line_reader.h"
#include "reel/data/internal/timestamp.h"

namespace reel {
namespace {

using internal::LineReader;
using internal::Quoted;
using internal::SplitWords;

constexpr size_t kSampleLines = 20;

absl::StatusOr<Log> ReadSequences(LineReader& lines) {
  LogBuilder builder;
  for (std::string line; lines.Next(line);) {
    const std::vector<std::string> words = SplitWords(line);
    if (words.size() == 1)
      return lines.Fault("expected a user and then items, got only ", Quoted(words[0]));
    for (size_t i = 1; i < words.size(); ++i) builder.Add(words[0], words[i]);
  }
  REEL_RETURN_IF_ERROR(lines.status());
  return builder.Build();
}

class TableReader {
 public:
  TableReader(LineReader& lines, char delimiter) : records_(lines, delimiter) {}

  absl::StatusOr<Log> Read(const LogSource& source) {
    if (records_.Next(fields_)) {
      const absl::StatusOr<internal::TableLayout> layout = internal::FindColumns(fields_, source);
      if (!layout.ok()) return records_.Fault(layout.status().message());
      layout_ = *layout;
      if (layout_.has_header) {
        header_ = fields_;
      } else {
        REEL_RETURN_IF_ERROR(AddRow());
      }
      while (records_.Next(fields_)) REEL_RETURN_IF_ERROR(AddRow());
    }
    REEL_RETURN_IF_ERROR(records_.status());
    return builder_.Build(ticks_per_second_.value_or(1));
  }

 private:
  absl::Status AddRow() {
    if (fields_ == header_) return absl::OkStatus();  // where exports were joined end to end
    if (fields_.size() != layout_.width) {
      return records_.Fault("expected ", layout_.width, " fields as in the first row, got ",
                            fields_.size());
    }
    const std::string& user = fields_[layout_.user];
    const std::string& item = fields_[layout_.item];
    if (user.empty() || item.empty())
      return records_.Fault("the ", user.empty() ? "user" : "item", " is empty");
    if (!layout_.time) {
      builder_.Add(user, item);
      return absl::OkStatus();
    }
    const std::string& text = fields_[*layout_.time];
    const std::optional<internal::ParsedTime> parsed = internal::ParseTime(text);
    if (!parsed) {
      return records_.Fault(Quoted(text),
                            " is not a Unix time or an ISO 8601 date; data.columns.time=none keeps "
                            "the file's order instead");
    }
    if (ticks_per_second_.value_or(parsed->ticks_per_second) != parsed->ticks_per_second) {
      return records_.Fault("by its size, the time ", Quoted(text),
                            " is in another unit than those before it");
    }
    ticks_per_second_ = parsed->ticks_per_second;
    builder_.Add(user, item, parsed->time);
    return absl::OkStatus();
  }

  internal::CsvReader records_;
  std::vector<std::string> header_;
  std::vector<std::string> fields_;
  internal::TableLayout layout_;
  LogBuilder builder_;
  std::optional<int64_t> ticks_per_second_;
};

absl::StatusOr<Log> ReadAnyFormat(LineReader& lines, const LogSource& source) {
  if (source.format == LogFormat::kSequences) return ReadSequences(lines);
  const std::vector<std::string> sample = lines.Peek(kSampleLines);
  if (sample.empty()) return ReadSequences(lines);
  const std::optional<char> delimiter = internal::GuessDelimiter(sample);
  const LogColumns& columns = source.columns;
  if (delimiter || source.format == LogFormat::kTable || !columns.user.empty() ||
      !columns.item.empty() || internal::HasKnownColumnName(SplitWords(sample.front()))) {
    return TableReader(lines, delimiter.value_or(' ')).Read(source);
  }
  if (internal::MightBeTable(sample)) {
    return internal::BadInput(
        source.path,
        ":1: this could be a table without a header, or lines of `user item item ...`; "
        "number its columns in data.columns, or set data.format=sequences");
  }
  return ReadSequences(lines);
}

}  // namespace

void LogSource::Declare(Keys keys) {
  keys.Add("path", path, "The log, relative to the working directory. It may be gzipped.");
  keys.Choose("format", format,
              {{"auto", LogFormat::kAuto},
               {"table", LogFormat::kTable},
               {"sequences", LogFormat::kSequences}},
              "`table` has an event a row; `sequences` has `user item item ...` a line.");
  keys.Add("header", header,
           "Whether a table's first row names its columns. It matters only where they are given by "
           "number.");
  Keys named = keys.Section("columns");
  named.Add("user", columns.user,
            "The user's column, by name or by number from 1. Guessed if empty.");
  named.Add("item", columns.item, "The item's column, likewise.");
  named.Add("time", columns.time, "The time's column, likewise; `none` keeps the file's order.");
}

absl::StatusOr<Log> ReadLog(const LogSource& source) {
  if (source.path.empty()) return internal::BadInput("no log was given; set data.path");
  LineReader lines(source.path);
  REEL_ASSIGN_OR_RETURN(Log log, ReadAnyFormat(lines, source));
  if (log.events() == 0) return internal::BadInput(source.path, ": the log holds no events");
  return log;
}

}  // namespace reel
