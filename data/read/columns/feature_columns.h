// What kind of feature a column is, and how its cells are read.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "reel/data/read/columns/sample.h"
#include "reel/data/terms.h"

namespace reel::internal {

// Nothing if the column only numbers the rows.
std::optional<FeatureKind> GuessKind(const Evidence& column);

// Reads the cells of one column of a file. Beyond what FeatureColumn takes, they may be JSON
// arrays, or for a number dates, and a comma or a date means what it does in the rest of the file.
// Accents are composed, as in Unicode's NFC.
class FeatureReader {
 public:
  FeatureReader(FeatureColumn column, const Sample& sample, size_t place);

  const FeatureColumn& column() const { return column_; }
  size_t place() const { return place_; }

  // Appends its terms.
  absl::Status Read(std::string_view cell, std::vector<Term>& terms) const;

 private:
  FeatureColumn column_;
  size_t place_;
  bool has_decimal_commas_;
  // Whether some date can be read in only that way.
  bool day_first_ = false;
  bool month_first_ = false;
};

}  // namespace reel::internal
