#include "reel/data/internal/block_parser.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/numbers.h>

#include "reel/core/internal/status.h"
#include "reel/data/internal/timestamp.h"

namespace reel::internal {
namespace {

bool HasZeroByte(std::string_view text) { return text.find('\0') != std::string_view::npos; }

absl::string_view ForAbseil(std::string_view text) { return {text.data(), text.size()}; }

// Takes the next word from the front of `line`. It is empty at the end.
std::string_view TakeWord(std::string_view& line) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t'; };
  const auto* const start = std::ranges::find_if_not(line, is_blank);
  line = {std::find_if(start, line.end(), is_blank), line.end()};
  return {start, line.begin()};
}

}  // namespace

BlockParser::BlockParser(const LogSource& source, const TableForm& form,
                         const EventColumns& columns)
    : source_(source),
      columns_(columns),
      sequences_(form.format == LogFormat::kSequences),
      json_(form.format == LogFormat::kJsonLines),
      rows_(form) {}

const ParsedBlock& BlockParser::Parse(std::string_view text, bool ends_file,
                                      const TimeForm& times) {
  block_ = {.events = std::move(block_.events), .times = TimeReader(times)};
  block_.events.Clear();
  place_of_type_.clear();
  zero_bytes_ = json_ || HasZeroByte(text);
  SplitLines(text, lines_);
  while (block_.lines < std::ssize(lines_) && (source_.skip_malformed || !block_.first_malformed)) {
    const size_t taken = sequences_ ? ReadSequence() : ReadRow(ends_file);
    if (taken == 0) {
      block_.unread = {lines_[block_.lines].begin(), text.end()};
      break;
    }
    block_.lines += static_cast<int64_t>(taken);
  }
  return block_;
}

size_t BlockParser::ReadSequence() {
  std::string_view line = lines_[block_.lines];
  if (zero_bytes_ && HasZeroByte(line)) {
    Malformed("found a zero byte");
    return 1;
  }
  const std::string_view user = TakeWord(line);
  std::string_view item = TakeWord(line);
  if (!item.empty()) {
    block_.events.users.Add(user);
    block_.events.items.Add(item);
  } else if (!user.empty()) {
    Malformed("expected a user and then items, got only " + Quoted(user));
  }
  while (!(item = TakeWord(line)).empty()) {
    block_.events.users.Repeat();
    block_.events.items.Add(item);
  }
  return 1;
}

size_t BlockParser::ReadRow(bool ends_file) {
  bool overruns = false;
  const auto ahead = [&](size_t more) -> std::optional<std::string_view> {
    if (block_.lines + more < lines_.size()) return lines_[block_.lines + more];
    overruns = !ends_file;
    return std::nullopt;
  };
  rows_.Parse(lines_[block_.lines], ahead, row_);
  if (overruns) return 0;
  if (!row_.flaw.empty()) {
    Malformed(row_.flaw);
  } else if (!rows_.IsPassedOver(row_)) {
    if (const absl::Status added = AddRow(row_.fields); !added.ok())
      Malformed(std::string(added.message()));
    if (!block_.first_doubt && block_.times.form().in_doubt()) block_.first_doubt = block_.lines;
  }
  return row_.lines;
}

absl::Status BlockParser::AddRow(std::span<const std::string_view> row) {
  const std::string_view user = row[columns_.user];
  const std::string_view item = row[columns_.item];
  if (IsMissing(user, source_)) return Skip(kNoUser);
  if (IsMissing(item, source_)) return Skip(kNoItem);
  if (zero_bytes_ && (HasZeroByte(user) || HasZeroByte(item)))
    return BadInput("the ", HasZeroByte(user) ? "user" : "item", " is not a text or a number");
  if (columns_.event && !KeepsEventType(row[*columns_.event])) return Skip(kEventType);
  if (columns_.rating && source_.filter.min_rating) {
    REEL_ASSIGN_OR_RETURN(const bool kept, KeepsRating(row[*columns_.rating]));
    if (!kept) return Skip(kRating);
  }
  const auto order_key = columns_.order ? ParseBillionths(row[*columns_.order]) : std::nullopt;
  if (columns_.order && !order_key)
    return BadInput("the order ", Quoted(row[*columns_.order]), " is not a number");
  EventBatch& events = block_.events;
  if (columns_.time_of_day && columns_.time && !row[*columns_.time_of_day].empty()) {
    std::string time(row[*columns_.time]);
    REEL_RETURN_IF_ERROR(
        block_.times.Read(time.append(" ").append(row[*columns_.time_of_day]), events.times));
  } else if (columns_.time) {
    REEL_RETURN_IF_ERROR(block_.times.Read(row[*columns_.time], events.times));
  }
  if (order_key) events.order_keys.push_back(InTwoParts(*order_key));
  events.users.Add(user);
  events.items.Add(item);
  return absl::OkStatus();
}

absl::StatusOr<bool> BlockParser::KeepsRating(std::string_view text) const {
  if (IsMissing(text, source_)) return false;
  std::string with_point(text);
  std::ranges::replace(with_point, ',', '.');
  double rating = 0;
  if (!absl::SimpleAtod(with_point, &rating) || !std::isfinite(rating))
    return BadInput("the rating ", Quoted(text), " is not a number");
  return rating >= source_.filter.min_rating;
}

bool BlockParser::KeepsEventType(std::string_view type) {
  const auto [entry, is_new] = place_of_type_.try_emplace(ForAbseil(type), place_of_type_.size());
  if (is_new) block_.event_types.emplace_back(type, 0);
  ++block_.event_types[entry->second].second;
  const std::vector<std::string>& kept = source_.filter.events;
  return kept.empty() || std::ranges::find(kept, type) != kept.end();
}

absl::Status BlockParser::Skip(SkipReason reason) {
  ++block_.skipped[reason];
  return absl::OkStatus();
}

void BlockParser::Malformed(std::string cause) {
  if (!block_.first_malformed) block_.first_malformed = {block_.lines, std::move(cause)};
  ++block_.skipped[kMalformed];
}

}  // namespace reel::internal
