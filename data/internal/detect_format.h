#pragma once

#include <optional>
#include <string>
#include <vector>

namespace reel::internal {

// Each function takes a sample: the first lines of a file that are not blank, at least one.

// The delimiter of a table, other than a space, if the sample seems to have one.
std::optional<char> GuessDelimiter(const std::vector<std::string>& sample);

// Whether lines of words are so regular that they could be a table's `user item rating time`.
bool MightBeTable(const std::vector<std::string>& sample);

// The parts of `line` between blanks.
std::vector<std::string> SplitWords(const std::string& line);

}  // namespace reel::internal
