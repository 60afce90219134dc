#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>

namespace reel::internal {

using Fields = std::vector<std::string>;

inline constexpr size_t kMostFields = 100'000;
inline constexpr size_t kMostLinesInRecord = 1000;

struct Record {
  Fields fields;
  // How many lines it spans.
  size_t lines = 1;
  // Why it is malformed, if it is.
  std::string flaw;
};

// Splits the record that starts on `line(0)`; `line(n)` is the nth after it, or null.
//
// A field in double quotes may hold the delimiter, line breaks and doubled quotes, and so may one
// in a spreadsheet's ="...". Blanks around a field are dropped. A space as the delimiter stands for
// any run of blanks. Files with delimiters other than comma and semicolon seldom quote, so there a
// quote is ordinary text if it does not enclose a field, or would join two lines that each have
// `width` fields. A `width` of 0 is unknown.
void SplitRecord(std::string_view delimiter, size_t width,
                 absl::FunctionRef<const std::string*(size_t)> line, Record& record);

}  // namespace reel::internal
