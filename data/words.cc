#include "reel/data/words.h"

#include <algorithm>
#include <functional>
#include <locale>

#include <absl/strings/ascii.h>

namespace reel::internal {
namespace {

using Converter = std::codecvt<wchar_t, char, std::mbstate_t>;

// Whatever the process has chosen for itself.
const std::locale& Unicode() {
  static const std::locale unicode("C.UTF-8");
  return unicode;
}

bool IsAscii(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isascii); }

// In lower case, and up to the first byte that is not UTF-8.
std::wstring Lowered(std::string_view text) {
  std::wstring wide(text.size(), 0);
  std::mbstate_t state = {};
  const char* read = nullptr;
  wchar_t* end = nullptr;
  std::use_facet<Converter>(Unicode()).in(state, text.begin(), text.end(), read, wide.data(),
                                          wide.data() + wide.size(), end);
  std::use_facet<std::ctype<wchar_t>>(Unicode()).tolower(wide.data(), end);
  return {wide.data(), end};
}

std::string AsUtf8(std::wstring_view wide) {
  std::string text(4 * wide.size(), 0);
  std::mbstate_t state = {};
  const wchar_t* read = nullptr;
  char* end = nullptr;
  std::use_facet<Converter>(Unicode()).out(state, wide.begin(), wide.end(), read, text.data(),
                                           text.data() + text.size(), end);
  return {text.data(), end};
}

}  // namespace

std::string LowerCase(std::string_view text) {
  return IsAscii(text) ? absl::AsciiStrToLower(std::string(text)) : AsUtf8(Lowered(text));
}

std::string WordsOf(std::string_view text) {
  if (IsAscii(text)) {
    std::string words = LowerCase(text);
    std::ranges::replace_if(words, std::not_fn(absl::ascii_isalnum), ' ');
    return words;
  }
  std::wstring words;
  for (const wchar_t letter : Lowered(text)) {
    if (letter >= L'\u3040' && letter <= L'\u9fff') {
      words += {L' ', letter, L' '};
    } else {
      words += std::isalnum(letter, Unicode()) ? letter : L' ';
    }
  }
  return AsUtf8(words);
}

}  // namespace reel::internal
