#include "reel/data/internal/detect_format.h"

#include <algorithm>
#include <array>
#include <set>

#include <absl/strings/str_split.h>

namespace reel::internal {
namespace {

constexpr std::array kDelimiters = {'\t', ',', ';', '|'};

int CountOutsideQuotes(const std::string& line, char delimiter) {
  bool quoted = false;
  int count = 0;
  for (const char c : line) {
    quoted = quoted != (c == '"');
    count += c == delimiter && !quoted ? 1 : 0;
  }
  return count;
}

}  // namespace

std::optional<char> GuessDelimiter(const std::vector<std::string>& sample) {
  const auto in_header = [&](char delimiter) { return CountOutsideQuotes(sample[0], delimiter); };
  const char commonest = std::ranges::max(kDelimiters, {}, in_header);
  if (in_header(commonest) > 0) return commonest;
  // A table under a title must not pass for sequences.
  for (const char delimiter : kDelimiters) {
    const auto has = [&](const std::string& line) {
      return CountOutsideQuotes(line, delimiter) > 0;
    };
    if (2 * std::ranges::count_if(sample, has) >= std::ssize(sample)) return delimiter;
  }
  return std::nullopt;
}

bool MightBeTable(const std::vector<std::string>& sample) {
  constexpr size_t kMostUsualColumns = 5;
  std::set<size_t> widths;
  std::set<std::string> users;
  for (const std::string& line : sample) {
    const std::vector<std::string> words = SplitWords(line);
    widths.insert(words.size());
    users.insert(words.front());
  }
  const size_t width = *widths.begin();
  return sample.size() > 1 && widths.size() == 1 && width > 2 &&
         (width <= kMostUsualColumns || users.size() < sample.size());
}

std::vector<std::string> SplitWords(const std::string& line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
}

}  // namespace reel::internal
