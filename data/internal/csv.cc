#include "reel/data/internal/csv.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_split.h>

#include "reel/core/internal/status.h"
#include "reel/data/internal/line_reader.h"

namespace reel::internal {
namespace {

class Splitter {
 public:
  Splitter(std::string_view delimiter, size_t width,
           absl::FunctionRef<const std::string*(size_t)> line, Record& record)
      : delimiter_(delimiter), width_(width), line_(line), record_(record), rest_(*line(0)) {}

  void Split() {
    do {
      if (record_.fields.size() == kMostFields) {
        record_.flaw = Text("the row has more than the limit of ", kMostFields, " fields");
        return;
      }
      SkipBlanks();
      ReadField(record_.fields.emplace_back());
    } while (record_.flaw.empty() && SkipDelimiter());
  }

 private:
  bool on_blanks() const { return delimiter_ == " "; }
  bool quotes_may_be_text() const { return delimiter_ != "," && delimiter_ != ";"; }

  // Fixed-width exports pad with zero bytes.
  bool IsPadding(char c) const {
    return c == ' ' || c == '\0' || (c == '\t' && delimiter_ != "\t");
  }

  void ReadField(std::string& field) {
    const bool formula = rest_.starts_with("=\"");
    if (formula || rest_.starts_with('"')) {
      const auto before = std::pair(rest_, record_.lines);
      rest_.remove_prefix(formula ? 2 : 1);
      std::string flaw = ReadQuoted(field);
      if (flaw.empty()) return;
      if (!formula && !quotes_may_be_text()) {
        record_.flaw = std::move(flaw);
        return;
      }
      std::tie(rest_, record_.lines) = before;
    }
    std::string_view text =
        rest_.substr(0, on_blanks() ? rest_.find_first_of(" \t") : rest_.find(delimiter_));
    rest_.remove_prefix(text.size());
    while (!text.empty() && IsPadding(text.back())) text.remove_suffix(1);
    field = text;
  }

  // From after the opening quote. Returns the flaw, if there is one.
  std::string ReadQuoted(std::string& field) {
    while (true) {
      const size_t quote = rest_.find('"');
      field.append(rest_.substr(0, quote));
      if (quote == std::string_view::npos) {
        if (!ContinueOnNextLine()) return "a quote is opened and never closed";
        field.push_back('\n');
        continue;
      }
      rest_.remove_prefix(quote + 1);
      if (!rest_.starts_with('"')) break;
      field.push_back('"');
      rest_.remove_prefix(1);
    }
    const bool spaced = SkipBlanks();
    if (rest_.empty() || (on_blanks() ? spaced : rest_.starts_with(delimiter_))) return "";
    return Text("unexpected ", Quoted(rest_), " after a closing quote");
  }

  bool ContinueOnNextLine() {
    const std::string* next = record_.lines < kMostLinesInRecord ? line_(record_.lines) : nullptr;
    if (next == nullptr) return false;
    continued_bytes_ += next->size();
    if (continued_bytes_ > LineReader::kLongestLine) return false;
    if (quotes_may_be_text() && IsWholeRow(*line_(0)) && IsWholeRow(*next)) return false;
    rest_ = *next;
    ++record_.lines;
    return true;
  }

  // Whether it is a whole row if a lone quote in it is text.
  bool IsWholeRow(const std::string& line) const {
    const auto fields = absl::StrSplit(line, std::string(delimiter_));
    return !on_blanks() && std::ranges::count(line, '"') <= 1 &&
           std::cmp_equal(std::distance(fields.begin(), fields.end()), width_);
  }

  bool SkipBlanks() {
    const size_t before = rest_.size();
    while (!rest_.empty() && IsPadding(rest_.front())) rest_.remove_prefix(1);
    return rest_.size() < before;
  }

  // False at the end of the record.
  bool SkipDelimiter() {
    SkipBlanks();
    if (rest_.empty()) return false;
    if (!on_blanks()) rest_.remove_prefix(delimiter_.size());
    return true;
  }

  std::string_view delimiter_;
  size_t width_;
  absl::FunctionRef<const std::string*(size_t)> line_;
  Record& record_;
  std::string_view rest_;
  size_t continued_bytes_ = 0;
};

}  // namespace

void SplitRecord(std::string_view delimiter, size_t width,
                 absl::FunctionRef<const std::string*(size_t)> line, Record& record) {
  record.fields.clear();
  record.flaw.clear();
  record.lines = 1;
  Splitter(delimiter, width, line, record).Split();
}

}  // namespace reel::internal
