#pragma once

#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

// Returns from the calling function if `expression`, a Status, is not OK.
#define REEL_RETURN_IF_ERROR(expression)                                    \
  do {                                                                      \
    if (absl::Status failure = (expression); !failure.ok()) return failure; \
  } while (false)

// Initialises `target` from `expression`, a StatusOr, or returns its error.
#define REEL_ASSIGN_OR_RETURN(target, expression) \
  REEL_ASSIGN_OR_RETURN_VIA(REEL_JOIN(outcome_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are declarations.
#define REEL_ASSIGN_OR_RETURN_VIA(outcome, target, expression) \
  auto outcome = (expression);                                 \
  if (!outcome.ok()) return outcome.status();                  \
  target = *std::move(outcome)
// NOLINTEND(bugprone-macro-parentheses)

#define REEL_JOIN(a, b) REEL_JOIN_EXPANDED(a, b)
#define REEL_JOIN_EXPANDED(a, b) a##b

namespace reel::internal {

// Joins anything that can be streamed. Unlike absl::StrCat it takes Reel's own types, and
// std::string_view where Abseil was built with a string_view of its own.
template <typename... Parts>
[[gnu::noinline]] std::string Text(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

// The status of a fault in what the user supplied.
template <typename... Parts>
absl::Status BadInput(const Parts&... parts) {
  return absl::InvalidArgumentError(Text<std::decay_t<const Parts>...>(parts...));
}

// Puts `place` before an error's message.
absl::Status At(std::string_view place, const absl::Status& status);
template <typename T>
absl::StatusOr<T> At(std::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(place, result.status());
}

// A user's text in quotes, shortened and escaped so that a message stays one readable line.
std::string Quoted(std::string_view text);

inline constexpr size_t kMostListed = 40;
// Each in quotes, with commas between, and not too many.
std::string Listed(const std::vector<std::string>& texts);

}  // namespace reel::internal
