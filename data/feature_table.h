#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/terms.h"
#include "reel/data/vocabulary.h"

namespace reel {

// The features of some items or users, by their raw ids. Copies share their storage.
class FeatureTable {
 public:
  FeatureTable() = default;
  // `rows` has one for each of `ids`.
  FeatureTable(FeatureKinds kinds, Vocabulary ids, TermLists rows);

  // Whether it has no column.
  bool empty() const { return kinds_.empty(); }
  const FeatureKinds& kinds() const { return kinds_; }
  const Vocabulary& ids() const { return ids_; }
  const TermLists& rows() const { return *rows_; }

  // With a row for just these ids. It is empty for those that this table lacks.
  FeatureTable For(const Vocabulary& ids) const;
  // With the columns and the rows of `newer`, and those of its own rows that `newer` lacks.
  FeatureTable UpdatedBy(const FeatureTable& newer) const;
  // With only these of its columns.
  FeatureTable Keeping(const FeatureKinds& kinds) const;

 private:
  FeatureKinds kinds_;
  Vocabulary ids_;
  std::shared_ptr<const TermLists> rows_ = std::make_shared<const TermLists>();
};

// Collects rows in any order.
//
//   FeatureTableBuilder builder({{"brand", FeatureKind::kCategory}});
//   builder.Add("tea", {{"brand", "Acme"}});
class FeatureTableBuilder {
 public:
  explicit FeatureTableBuilder(FeatureKinds kinds);

  // After an error, which names the column, nothing has been added.
  absl::Status Add(std::string_view id, const Cells& cells);
  // The same from the terms that columns() gave, each column's in turn.
  absl::Status AddTerms(std::string_view id, std::span<const Term> terms);
  const std::vector<FeatureColumn>& columns() const { return columns_; }

  // It is an error if an id has come up twice. The message then has `place_of` both rows, which
  // count from 0.
  absl::StatusOr<FeatureTable> Build(
      const std::function<std::string(int64_t)>& place_of = NumberOfRow) const;

 private:
  static std::string NumberOfRow(int64_t row) { return "row " + std::to_string(row + 1); }

  FeatureKinds kinds_;
  std::vector<FeatureColumn> columns_;
  // For each column of vectors, how many terms each has, once that is known.
  std::vector<size_t> lengths_;
  // All ids end to end, and where each starts and the last one ends.
  std::string text_;
  std::vector<size_t> starts_ = {0};
  TermLists rows_;
};

}  // namespace reel
