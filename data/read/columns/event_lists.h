// Tables whose rows hold several events: in lists side by side, or in a list of what came before
// the row's own item.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "reel/data/read/columns/event_layout.h"
#include "reel/data/source.h"

namespace reel::internal {

// Columns whose fields are lists with an element for each event. The first has the items.
struct Lists {
  // Calls `visit` for each element, with a row that has it in place of the list, until that fails.
  absl::Status Spread(
      std::span<const std::string_view> row,
      absl::FunctionRef<absl::Status(std::span<const std::string_view>)> visit) const;

  Columns columns;
  char separator = 0;
};

// Empty unless the column holds lists. A title has spaces and commas too, so text is a list only if
// its name, its brackets or its pieces say so.
std::optional<char> SeparatorOf(const Sample& sample, size_t column);

// The elements of a JSON array, or of a text such as `a|b` or `['a', 'b']`.
std::vector<std::string_view> SplitList(std::string_view text, char separator);

// If the items come in lists, finds those, gives `sample` a row for each element, and puts the
// columns of items and times into `wanted`. Any other JSON arrays are blanked out.
Lists SpreadLists(Sample& sample, LogColumns& wanted);

// The list of the items before each row's own, and then that of their times, as far as there are
// any.
Lists FindEarlierEvents(const Sample& sample, const EventLayout& layout);

}  // namespace reel::internal
