#pragma once

#include <string>
#include <vector>

#include "reel/data/internal/line_reader.h"

namespace reel::internal {

// The records of a delimited file. A field in double quotes may hold the delimiter, line breaks and
// doubled quotes. Blanks around a field are dropped, and records of empty fields are skipped. With
// a space as the delimiter, a run of them counts as one.
class CsvReader {
 public:
  CsvReader(LineReader& lines, char delimiter) : lines_(lines), delimiter_(delimiter) {}

  // False at the end of the file, or on a fault.
  bool Next(std::vector<std::string>& fields);

  absl::Status status() const { return lines_.status().ok() ? status_ : lines_.status(); }

  // An error at the first line of the latest record.
  template <typename... Parts>
  absl::Status Fault(const Parts&... cause) const {
    return lines_.FaultAt(first_line_, cause...);
  }

 private:
  bool Split(std::vector<std::string>& fields);
  bool ReadQuoted(std::string& field);
  void ReadPlain(std::string& field);
  void SkipBlanks();
  std::string_view blanks() const { return delimiter_ == '\t' ? " " : " \t"; }

  LineReader& lines_;
  char delimiter_;
  absl::Status status_;
  int64_t first_line_ = 0;
  std::string line_;
  std::string_view rest_;
};

}  // namespace reel::internal
