// The terms of an event are stored as an id is, so that events that have the same share them.
#pragma once

#include <span>
#include <string>

#include "reel/data/read/store/sort_ids.h"
#include "reel/data/terms.h"

namespace reel::internal {

// That of no terms.
inline constexpr std::string_view kNoDetails = "+";

// Sets `id` to a text that stands for `terms`.
void AsId(std::span<const Term> terms, std::string& id);

// An empty list, and then the terms that each of such `ids` stands for.
TermLists TermsOfIds(const IdArrays& ids);

}  // namespace reel::internal
