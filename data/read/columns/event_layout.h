#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "reel/data/read/columns/column_names.h"
#include "reel/data/read/columns/feature_columns.h"

namespace reel::internal {

// Which of a table's columns make an event.
struct EventLayout {
  // Takes `column` for the time: a year with its month and day, and half a time with the nearest
  // column that could be the other half.
  absl::Status TakeTime(const Sample& sample, size_t column);
  // The text of a row's time, which may be put together in `joined`.
  std::string_view TimeOf(std::span<const std::string_view> row, std::string& joined) const;
  Fields TimesIn(const Sample& sample) const;

  size_t user = 0;
  size_t item = 0;
  // Stands in where the user is missing.
  Column anonymous;
  // None; one; a day and a time of day; or a year, a month, a day and any of what follows.
  Columns time;
  Column rating;
  Column event;
  Column order;
  // Only its sign matters, and only if returns are skipped.
  Column quantity;

  std::vector<FeatureReader> features;
  // The name of the one that has the type of event, if data.targets needs that.
  std::string type_feature;
  // A sentence for each guess that the user should check.
  std::vector<std::string> guesses;
  // The first rows may be sorted by any column, so only the whole log shows that it has too few
  // users or items for their column to be the right one.
  struct Doubt {
    int32_t too_few = 0;
    absl::Status question;
  };
  Doubt of_users;
  Doubt of_items;
};

// The columns of a date's year, month and day, and of what follows those, if there are any.
Columns PartsOfDate(const Sample& sample);

// One event, as its file writes it.
struct EventText {
  std::string_view user;
  std::string_view item;
  std::string_view time;
  // Each is absent if its file does not say.
  std::optional<std::string_view> rating;
  std::optional<std::string_view> type;
  std::optional<std::string_view> order;
  bool negative_quantity = false;
  // The terms of its features, as AsId gives them, or empty.
  std::string_view details;
};

// Tells whether a text stands for no user or no item.
class MissingIds {
 public:
  // `texts` must outlive this.
  explicit MissingIds(const std::vector<std::string>& texts) : texts_(&texts) {
    for (const std::string& text : texts) sizes_[static_cast<uint8_t>(text[0])] |= Bit(text.size());
  }

  bool operator()(std::string_view id) const {
    return id.empty() || ((sizes_[static_cast<uint8_t>(id[0])] & Bit(id.size())) != 0 &&
                          std::ranges::count(*texts_, id) > 0);
  }

 private:
  static uint64_t Bit(size_t size) { return uint64_t{1} << size % 64; }

  const std::vector<std::string>* texts_;
  // Of the texts that start with each byte, which rules out nearly every id at one stroke.
  std::array<uint64_t, 256> sizes_ = {};
};

// Takes the `wanted` columns, and each other only if it has no plausible rival by name and by the
// sample's values. An error has no place, shows the candidates, and names the key to set.
absl::StatusOr<EventLayout> FindEventColumns(const Sample& sample, const LogColumns& wanted,
                                             const LogSource& source);

}  // namespace reel::internal
