// What the cells of a table say of an item, a user or an event, in a form that depends on no model.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/core/config.h"

namespace reel {

// docs/features.md says how the cells of each are written.
enum class FeatureKind : uint8_t { kCategory, kTags, kText, kNumber, kVector };

std::string_view Name(FeatureKind kind);

// The columns that a model reads, by name.
using FeatureKinds = std::map<std::string, FeatureKind>;

// Declares the key `features` of a section.
void DeclareFeatures(Keys section, FeatureKinds& kinds, std::string_view help);

// As in `"brand" as a category, "title" as text`.
std::string Describe(const FeatureKinds& kinds);

// One row of a table, by the names of its columns. A cell that is absent counts as empty.
using Cells = std::map<std::string, std::string, std::less<>>;

// A piece of a cell. Its high bits are a hash of the column's name and kind. The others are a hash
// of a category, a tag or a word, or else a number, or two elements of a vector. So the terms of a
// column sort together, and numbers in their order.
using Term = uint64_t;

// Makes the terms of one column, and reads them back.
class FeatureColumn {
 public:
  // Of tags or words in a cell. Any more are passed over.
  static constexpr size_t kMostWords = 256;
  static constexpr size_t kLongestVector = 8192;

  FeatureColumn(std::string name, FeatureKind kind);

  const std::string& name() const { return name_; }
  FeatureKind kind() const { return kind_; }
  // Categories and tags count as words too.
  bool has_words() const { return kind_ != FeatureKind::kNumber && kind_ != FeatureKind::kVector; }

  // Appends those of `cell`. It is an error, which names the column, if that is no number or no
  // vector and ought to be.
  absl::Status Parse(std::string_view cell, std::vector<Term>& terms) const;
  // An element keeps 12 significant bits.
  absl::Status AppendVector(std::span<const float> elements, std::vector<Term>& terms) const;

  // Its lowest term, which stands for a cell that says nothing.
  Term blank() const { return blank_; }
  // Its others among terms that ascend.
  std::span<const Term> Among(std::span<const Term> sorted) const;
  // This column's among the terms of a row, where they lie together.
  std::span<const Term> In(std::span<const Term> row) const;

  Term OfNumber(float number) const;
  static float NumberIn(Term term);
  // Those of a vector of an odd length end with a zero.
  static std::pair<float, float> ElementsIn(Term term);

 private:
  static constexpr Term kValues = Term{1} << 40;

  void AppendWord(std::string_view word, size_t first, std::vector<Term>& terms) const;

  std::string name_;
  FeatureKind kind_;
  Term blank_;
};

// In the order of their names.
std::vector<FeatureColumn> ColumnsOf(const FeatureKinds& kinds);

// The terms of a row. Cells of other columns are passed over, but it is an error if all are such.
absl::StatusOr<std::vector<Term>> TermsOf(std::span<const FeatureColumn> columns,
                                          const Cells& cells);

// A number as a cell may have it, such as 12.5, "12,5", "1,299.00", "$8" or "20%".
std::optional<double> ParseAmount(std::string_view cell);
// Those of a cell such as "[0.1, 0.2]" or "0.1 0.2", or none unless all are numbers.
std::optional<std::vector<float>> ParseVector(std::string_view cell);

// Whether a cell is empty, or says so, as "N/A" and "null" do.
bool IsEmptyCell(std::string_view cell);

// The terms of many rows, end to end.
struct TermLists {
  // With one empty row, which the details 0 of an event stand for.
  static TermLists ForDetails() { return {.offsets = {0, 0}}; }

  int64_t size() const { return std::ssize(offsets) - 1; }
  std::span<const Term> operator[](int64_t row) const {
    return std::span(terms).subspan(offsets[row], offsets[row + 1] - offsets[row]);
  }
  void Add(std::span<const Term> row) {
    terms.insert(terms.end(), row.begin(), row.end());
    offsets.push_back(std::ssize(terms));
  }

  std::vector<int64_t> offsets = {0};
  std::vector<Term> terms;
};

}  // namespace reel
