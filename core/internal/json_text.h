// Single values of JSON, for output that is too long or too frequent to be built as a tree.
#pragma once

#include <string>
#include <string_view>

namespace reel::internal {

// In quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view text);

// In the fewest digits that give the same float back, or null unless it is finite.
std::string JsonNumber(float value);

}  // namespace reel::internal
