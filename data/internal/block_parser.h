#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/data/internal/event_columns.h"
#include "reel/data/internal/event_store.h"
#include "reel/data/internal/skip_reasons.h"
#include "reel/data/internal/table.h"
#include "reel/data/internal/time_column.h"

namespace reel::internal {

// What some lines of a file hold. Lines count from 0 at the block's first.
struct ParsedBlock {
  EventBatch events;
  TimeReader times;
  SkipCounts skipped = {};
  // The rows of each, in order of first appearance.
  std::vector<std::pair<std::string, int64_t>> event_types;
  // The line and the cause.
  std::optional<std::pair<int64_t, std::string>> first_malformed;
  // The first line after which a date was in doubt.
  std::optional<int64_t> first_doubt;
  // How many were read, and the text of the rest, whose first row may go on in the next block.
  int64_t lines = 0;
  std::string_view unread;
};

// Makes events of blocks of whole lines. Each thread needs its own.
class BlockParser {
 public:
  // Sequences have no `columns`.
  BlockParser(const LogSource& source, const TableForm& form, const EventColumns& columns);

  bool quotes_join_lines() const { return !sequences_ && !json_; }

  // Takes `text` to start with a row, and the times before it to have shown `times`. Unless the
  // source skips them, it stops at the first malformed row. The result lasts until the next call.
  const ParsedBlock& Parse(std::string_view text, bool ends_file, const TimeForm& times);

 private:
  // Each reads from the block's current line, and returns how many lines it took, or 0 if it needs
  // more than the block has.
  size_t ReadSequence();
  size_t ReadRow(bool ends_file);

  // An error says why the row is malformed.
  absl::Status AddRow(std::span<const std::string_view> row);
  absl::StatusOr<bool> KeepsRating(std::string_view text) const;
  bool KeepsEventType(std::string_view type);
  absl::Status Skip(SkipReason reason);
  void Malformed(std::string cause);

  const LogSource& source_;
  const EventColumns& columns_;
  bool sequences_;
  bool json_;
  RowParser rows_;

  std::vector<std::string_view> lines_;
  // Whether a field could have one.
  bool zero_bytes_ = false;
  Record row_;
  absl::flat_hash_map<std::string, size_t> place_of_type_;
  ParsedBlock block_;
};

}  // namespace reel::internal
