// Recognises the rows that take an item back, and so are no sign of interest in it.
#pragma once

#include <string_view>

namespace reel::internal {

// Whether a quantity is below zero, as in "-1", "-1,5", "-2 kg", "(3)" and "3-". What is no number
// is not.
bool IsNegative(std::string_view quantity);

// Whether a type of event is a return, a refund, a cancellation or a removal, whatever its case and
// punctuation. Every word must be known, so "returning_visitor" and "remove_filter" are none.
bool IsReturnType(std::string_view type);

}  // namespace reel::internal
