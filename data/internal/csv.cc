#include "reel/data/internal/csv.h"

#include <algorithm>

namespace reel::internal {

bool CsvReader::Next(std::vector<std::string>& fields) {
  while (lines_.Next(line_)) {
    first_line_ = lines_.line_number();
    rest_ = line_;
    if (!Split(fields)) return false;
    if (std::ranges::any_of(fields, [](const std::string& field) { return !field.empty(); }))
      return true;
  }
  return false;
}

bool CsvReader::Split(std::vector<std::string>& fields) {
  fields.clear();
  while (true) {
    SkipBlanks();
    std::string& field = fields.emplace_back();
    if (!rest_.starts_with('"')) {
      ReadPlain(field);
    } else if (!ReadQuoted(field)) {
      return false;
    }
    SkipBlanks();
    if (rest_.empty()) return true;
    if (delimiter_ == ' ') continue;
    if (rest_.front() != delimiter_) {
      status_ = Fault("unexpected ", Quoted(rest_), " after a closing quote");
      return false;
    }
    rest_.remove_prefix(1);
  }
}

bool CsvReader::ReadQuoted(std::string& field) {
  rest_.remove_prefix(1);
  while (field.size() <= LineReader::kLongestLine) {
    const size_t quote = rest_.find('"');
    field.append(rest_.substr(0, quote));
    if (quote == std::string_view::npos) {
      // Tab-separated files seldom quote, so there a quote that swallows whole rows is a stray one.
      if (!lines_.Next(line_) || (delimiter_ == '\t' && line_.find('\t') < line_.find('"'))) break;
      field.push_back('\n');
      rest_ = line_;
      continue;
    }
    rest_.remove_prefix(quote + 1);
    if (!rest_.starts_with('"')) return true;
    field.push_back('"');
    rest_.remove_prefix(1);
  }
  status_ = Fault("a quote is opened and never closed");
  return false;
}

void CsvReader::ReadPlain(std::string& field) {
  const std::string_view text = rest_.substr(0, rest_.find(delimiter_));
  rest_.remove_prefix(text.size());
  field = text.substr(0, text.find_last_not_of(blanks()) + 1);
}

void CsvReader::SkipBlanks() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks()), rest_.size()));
}

}  // namespace reel::internal
