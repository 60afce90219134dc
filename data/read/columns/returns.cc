#include "reel/data/read/columns/returns.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <span>
#include <string>

#include <absl/strings/ascii.h>

namespace reel::internal {
namespace {

using Marks = std::span<const std::string_view>;

// After the hyphen come Unicode's minus, and the dashes that are typed for it.
constexpr auto kMinuses = std::to_array<std::string_view>(
    {"-", "\u2212", "\u2010", "\u2011", "\u2012", "\u2013", "\u2014", "\uFE63", "\uFF0D"});
// What may stand between a number's digits.
constexpr auto kDigitSeparators =
    std::to_array<std::string_view>({".", ",", " ", "'", "\u2019", "\u00A0", "\u202F"});

// A type needs one of these words, and may have any of the next beside it.
constexpr auto kReturnWords = std::to_array<std::string_view>(
    {"return",      "returned",     "customerreturn", "refund",      "refunded",
     "chargeback",  "creditnote",   "cancel",         "canceled",    "cancelled",
     "cancelation", "cancellation", "remove",         "removed",     "removal",
     "delete",      "deleted",      "unlike",         "unliked",     "unsave",
     "unsaved",     "unfavorite",   "unfavorited",    "unfavourite", "unfavourited"});
constexpr auto kCompanionWords = std::to_array<std::string_view>(
    {"item",         "product",     "article", "line",     "order",     "purchase",
     "sale",         "transaction", "payment", "checkout", "booking",   "reservation",
     "subscription", "shopping",    "cart",    "basket",   "bag",       "wish",
     "watch",        "play",        "list",    "fav",      "favorite",  "favourite",
     "bookmark",     "saved",       "library", "request",  "requested", "initiated",
     "created",      "approved",    "issued",  "received", "processed", "complete",
     "completed",    "full",        "fully",   "partial",  "partially", "ecommerce",
     "event",        "from",        "the",     "my",       "s"});

bool TakeFromFront(std::string_view& text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto m) { return text.starts_with(m); });
  if (mark != marks.end()) text.remove_prefix(mark->size());
  return mark != marks.end();
}

bool TakeFromBack(std::string_view& text, Marks marks) {
  const auto mark = std::ranges::find_if(marks, [&](auto m) { return text.ends_with(m); });
  if (mark != marks.end()) text.remove_suffix(mark->size());
  return mark != marks.end();
}

// Takes a number without a sign from the front of `text`, and returns whether it is above zero.
bool TakeMagnitude(std::string_view& text) {
  bool above_zero = false;
  while (!text.empty()) {
    if (absl::ascii_isdigit(text.front())) {
      above_zero |= text.front() != '0';
      text.remove_prefix(1);
    } else if (!TakeFromFront(text, kDigitSeparators)) {
      break;
    }
  }
  return above_zero;
}

}  // namespace

bool IsNegative(std::string_view quantity) {
  if (quantity.empty() ||
      (absl::ascii_isdigit(quantity.front()) && absl::ascii_isdigit(quantity.back())))
    return false;
  // An export may guard a leading minus against spreadsheets.
  if (quantity.starts_with('\'')) quantity.remove_prefix(1);
  const bool bracketed = quantity.starts_with('(') && quantity.ends_with(')');
  if (bracketed) quantity = quantity.substr(1, quantity.size() - 2);
  // An exponent or a unit may follow.
  if (TakeFromFront(quantity, kMinuses))
    return TakeMagnitude(quantity) && (quantity.empty() || absl::ascii_isalpha(quantity.front()));
  return (bracketed || TakeFromBack(quantity, kMinuses)) && TakeMagnitude(quantity) &&
         quantity.empty();
}

bool IsReturnType(std::string_view type) {
  constexpr size_t kLongestType = 64;
  if (type.size() > kLongestType) return false;
  std::string letters;
  for (const char c : type) {
    if (!absl::ascii_ispunct(c) && !absl::ascii_isspace(c)) letters += absl::ascii_tolower(c);
  }
  // The places that a run of known words reaches, and those where the run has a word for a return.
  std::bitset<kLongestType + 1> reached = 1;
  std::bitset<kLongestType + 1> returned;
  for (size_t place = 0; place < letters.size(); ++place) {
    if (!reached[place]) continue;
    const auto extend = [&](Marks words, bool is_return) {
      for (const std::string_view word : words) {
        if (word.front() != letters[place] || letters.compare(place, word.size(), word) != 0)
          continue;
        reached.set(place + word.size());
        if (is_return) returned.set(place + word.size());
      }
    };
    extend(kReturnWords, true);
    extend(kCompanionWords, returned[place]);
  }
  return returned[letters.size()];
}

}  // namespace reel::internal
