// Finds a model's items, or a log's users, in a file that is not its log.
#pragma once

#include <optional>
#include <string_view>

#include "reel/data/read/columns/column_names.h"
#include "reel/data/vocabulary.h"

namespace reel::internal {

// In a file about items, that is enough of a name.
inline constexpr Role kPlainIdRole = {"item", "id"};

// The known id that `text` stands for. It may have the apostrophe that guards a spreadsheet's cell.
std::optional<std::string_view> Recognise(std::string_view text, const KnownIds& known);
// That id, or else `text` as it is.
inline std::string_view AsKnown(std::string_view text, const KnownIds& known) {
  return Recognise(text, known).value_or(text);
}
// How many distinct known ones there are.
size_t CountKnown(const Fields& texts, const KnownIds& known);

bool NamesItems(const std::string& name, const KnownIds& items);

// The columns that could be the one with the items: none, that one, or its rivals too. Most of the
// ids in a column of numbers may be known by chance, so a name counts as well.
Columns ItemColumnsOf(const Sample& sample, const KnownIds& items);

// The column of ids in a table about items, or about users. `wanted` is the value of `key`.
absl::StatusOr<size_t> FindItemColumn(const Sample& sample, const std::string& key,
                                      const std::string& wanted, const KnownIds& items);
absl::StatusOr<size_t> FindUserColumn(const Sample& sample, const std::string& key,
                                      const std::string& wanted, const KnownIds& users);

}  // namespace reel::internal
