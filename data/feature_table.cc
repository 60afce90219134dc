#include "reel/data/feature_table.h"

#include <algorithm>
#include <numeric>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {

FeatureTable::FeatureTable(FeatureKinds kinds, Vocabulary ids, TermLists rows)
    : kinds_(std::move(kinds)),
      ids_(std::move(ids)),
      rows_(std::make_shared<const TermLists>(std::move(rows))) {
  Require(rows_->size() == ids_.size(), "FeatureTable", rows_->size(), " rows do not match ",
          ids_.size(), " ids");
}

FeatureTable FeatureTable::For(const Vocabulary& ids) const {
  if (ids == ids_) return *this;
  TermLists chosen;
  for (const int32_t row : IndicesIn(ids_, ids))
    chosen.Add(row < 0 ? std::span<const Term>() : rows()[row]);
  return {kinds_, ids, std::move(chosen)};
}

FeatureTable FeatureTable::UpdatedBy(const FeatureTable& newer) const {
  if (newer.empty()) return *this;
  if (ids_.size() == 0 || ids_ == newer.ids_) return newer;
  const Vocabulary ids = Union(ids_, newer.ids_);
  const std::vector<int32_t> old_rows = IndicesIn(ids_, ids);
  const std::vector<int32_t> new_rows = IndicesIn(newer.ids_, ids);
  TermLists merged;
  for (int32_t id = 0; id < ids.size(); ++id)
    merged.Add(new_rows[id] >= 0 ? newer.rows()[new_rows[id]] : rows()[old_rows[id]]);
  return {newer.kinds_, ids, std::move(merged)};
}

FeatureTable FeatureTable::Keeping(const FeatureKinds& kinds) const {
  if (kinds == kinds_) return *this;
  const std::vector<FeatureColumn> columns = ColumnsOf(kinds);
  TermLists kept;
  for (int32_t row = 0; row < ids_.size(); ++row) {
    for (const FeatureColumn& column : columns)
      std::ranges::copy(column.In(rows()[row]), std::back_inserter(kept.terms));
    kept.offsets.push_back(std::ssize(kept.terms));
  }
  return {kinds, ids_, std::move(kept)};
}

FeatureTableBuilder::FeatureTableBuilder(FeatureKinds kinds)
    : kinds_(std::move(kinds)), columns_(ColumnsOf(kinds_)), lengths_(columns_.size()) {}

absl::Status FeatureTableBuilder::Add(std::string_view id, const Cells& cells) {
  REEL_ASSIGN_OR_RETURN(const std::vector<Term> terms, TermsOf(columns_, cells));
  return AddTerms(id, terms);
}

absl::Status FeatureTableBuilder::AddTerms(std::string_view id, std::span<const Term> terms) {
  for (size_t i = 0; i < columns_.size(); ++i) {
    const size_t length =
        columns_[i].kind() == FeatureKind::kVector ? columns_[i].In(terms).size() : 0;
    if (lengths_[i] == 0) lengths_[i] = length;
    if (length > 0 && length != lengths_[i])
      return internal::BadInput(internal::Quoted(columns_[i].name()), " has a ",
                                length < lengths_[i] ? "shorter" : "longer",
                                " vector than in the rows before");
  }
  starts_.push_back(text_.append(id).size());
  rows_.Add(terms);
  return absl::OkStatus();
}

absl::StatusOr<FeatureTable> FeatureTableBuilder::Build(
    const std::function<std::string(int64_t)>& place_of) const {
  std::vector<std::pair<std::string_view, int64_t>> order(rows_.size());
  for (int64_t row = 0; row < rows_.size(); ++row) {
    const std::string_view id =
        std::string_view(text_).substr(starts_[row], starts_[row + 1] - starts_[row]);
    order[row] = {PlainSpelling(id), row};
  }
  std::ranges::sort(order);
  std::vector<std::string_view> ids;
  TermLists sorted;
  sorted.terms.reserve(rows_.terms.size());
  for (int64_t before = 0; const auto& [id, row] : order) {
    if (!ids.empty() && ids.back() == id)
      return internal::BadInput(place_of(row), ": the id ", internal::Quoted(id),
                                " is there already, at ", place_of(before));
    ids.push_back(id);
    sorted.Add(rows_[row]);
    before = row;
  }
  return FeatureTable(kinds_, Vocabulary(ids), std::move(sorted));
}

}  // namespace reel
