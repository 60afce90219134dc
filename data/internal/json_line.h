#pragma once

#include <string>

#include <absl/functional/function_ref.h>

namespace reel::internal {

inline constexpr size_t kMostJsonNesting = 32;

// Stands for an array or an object where a value is expected. No valid id or time has a zero byte.
inline constexpr std::string_view kNotAValue = {"\0", 1};

// Calls `visit(name, text)` for each member of a JSON object, with those of inner objects named as
// in "user.id". A number keeps its digits, and null is empty. Returns what is wrong with the line,
// or nothing.
std::string VisitMembers(std::string_view line,
                         absl::FunctionRef<void(const std::string&, std::string_view)> visit);

}  // namespace reel::internal
