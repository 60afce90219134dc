// What the reader would make of one row of a log, for events that arrive one at a time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "reel/data/source.h"

namespace reel {

enum class RowUse : uint8_t {
  kEvent,
  // A filter drops it, but its item counts as seen.
  kSeen,
  kNothing,
};

struct SingleRow {
  RowUse use = RowUse::kEvent;
  // Its cells under the names of the source's features.
  Cells features;
};

// The columns of a file that can be read beside the source's own: those that its keys or its rules
// name. Any others, and those that go by their numbers, are empty.
LogColumns NamedColumns(const LogSource& source);

// An error if a row with these ids would be skipped or refused.
absl::Status CheckIds(const LogSource& source, std::string_view user, std::string_view item);
// An error if `cells` lack a column that the source's filter reads.
absl::Status CheckFilterColumns(const LogSource& source, const Cells& cells);

// `cells` are those beside the user, the item and the time. A filter whose column they lack does
// not apply, and nor do the filters that look beyond one event.
absl::StatusOr<SingleRow> ReadSingleRow(const LogSource& source, const Cells& cells);

}  // namespace reel
