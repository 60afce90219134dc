// How the cells of features are cut up and compared. Texts are UTF-8.
#pragma once

#include <string>
#include <string_view>

namespace reel::internal {

std::string LowerCase(std::string_view text);

// The runs of letters and digits, in lower case and with spaces between. In Chinese and Japanese,
// which are written without spaces, each character is a word.
std::string WordsOf(std::string_view text);

}  // namespace reel::internal
