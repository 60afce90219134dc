#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/data/internal/csv.h"
#include "reel/data/internal/line_reader.h"
#include "reel/data/source.h"

namespace reel::internal {

// How the lines of a file make rows.
struct TableForm {
  LogFormat format = LogFormat::kTable;
  std::string delimiter;
  // Of the columns, or of a JSON object's members. Empty without a header.
  Fields names;
  // Counted from 1; 0 if there is none.
  int64_t header_line = 0;
  // How many fields a row has. Spreadsheets pad rows, so empty ones up to `padded_width` may
  // follow.
  size_t width = 0;
  size_t padded_width = 0;
};

struct Row : Record {
  // Where it starts, counted from 1.
  int64_t line = 0;
};

// The rows of a delimited file or of JSON Lines, from a LineReader's current line on. Empty rows
// are passed over, and so are repeats of the header, as exports that were joined end to end have
// them.
class Table {
 public:
  // With a width of 0, rows may have any.
  Table(LineReader& lines, TableForm form);

  const TableForm& form() const { return form_; }

  // False at the end of the file or on a fault, which the LineReader keeps. A malformed row takes
  // only its first line, so that a stray quote costs no other row.
  bool Next(Row& row);

  // Up to `count` of the coming rows, fewer if they are long. Next still returns them.
  std::vector<Row> Peek(size_t count);

 private:
  // False if there is no line that far ahead.
  bool ReadAt(size_t ahead, Row& row);
  void ReadDelimited(size_t ahead, Row& row);
  void ReadJson(const std::string& line, Row& row) const;
  bool IsPassedOver(const Row& row) const;

  LineReader& lines_;
  TableForm form_;
  absl::flat_hash_map<std::string, size_t> column_of_;
};

// How many of `fields` there are up to the last that is not empty.
size_t FilledWidth(const Fields& fields);

// The values that the well-formed among `rows` have in `column`.
Fields ValuesIn(const std::vector<Row>& rows, size_t column);

}  // namespace reel::internal
