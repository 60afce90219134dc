// Files about items: their titles, and lists of their ids. Both take any encoding, and gzip, as a
// log does.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/core/config.h"

namespace reel {

// The `titles` section of a config.
struct TitleSource {
  std::string path;
  std::string encoding = "auto";
  // By name, by number from 1, or empty to have it guessed.
  std::string item_column;
  std::string title_column;

  void Declare(Keys keys);
};

// By raw id.
using Titles = std::map<std::string, std::string, std::less<>>;

// From a table or JSON Lines. An item's first title counts, so a log that describes its items will
// do. An empty path gives none.
absl::StatusOr<Titles> ReadTitles(const TitleSource& source);

// An id a line, in quotes or not, or the item column of a table with a header.
absl::StatusOr<std::vector<std::string>> ReadItemIds(const std::string& path);

// Ids with commas between, quoted as in CSV where they hold one. `name` starts an error.
absl::StatusOr<std::vector<std::string>> SplitIds(std::string_view name, const std::string& list);

}  // namespace reel
