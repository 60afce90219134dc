#include "reel/data/feature_space.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reel/core/internal/status.h"

namespace reel {
namespace {

using Sample = FeatureSpace::Sample;
using Terms = std::vector<Term>;

// Of tokens from a cell of tags or text.
constexpr int64_t kMostInCell = 64;

// Calls `visit(cell, uses)` for each cell of a column that training meets, and that is not empty.
template <typename Visit>
void ForEachUsedCell(const Sample& sample, const FeatureColumn& column, const Visit& visit) {
  for (int64_t row = 0; row < sample.rows.size(); ++row) {
    if (sample.uses[row] == 0) continue;
    if (const std::span cell = column.In(sample.rows[row]); !cell.empty())
      visit(cell, sample.uses[row]);
  }
}

// The categories, tags and words that are to be tokens. Those of `earlier` come first.
Terms CommonWords(const Sample& sample, const Terms& earlier) {
  absl::flat_hash_map<Term, int64_t> counts;
  for (const FeatureColumn& column : ColumnsOf(sample.kinds)) {
    if (!column.has_words()) continue;
    ForEachUsedCell(sample, column, [&](std::span<const Term> cell, int64_t uses) {
      for (const Term term : cell) counts[term] += uses;
    });
    for (const Term term : column.Among(earlier)) counts[term] += int64_t{1} << 40;
  }
  for (int64_t row = 0; sample.of_items && row < sample.rows.size(); ++row) {
    for (const Term term : sample.uses[row] == 0 ? sample.rows[row] : std::span<const Term>()) {
      if (const auto found = counts.find(term); found != counts.end() && found->second == 1)
        found->second = 2;
    }
  }
  std::vector<std::pair<int64_t, Term>> shared;
  for (const auto& [term, count] : counts) {
    if (count >= sample.least_uses) shared.emplace_back(-count, term);
  }
  std::ranges::sort(shared);
  Terms words(std::min(std::ssize(shared), FeatureSpace::kMostTokens));
  for (size_t i = 0; i < words.size(); ++i) words[i] = shared[i].second;
  return words;
}

// Each has enough rows to learn from. A column with few distinct numbers gets all of them.
Terms Quantiles(const Sample& sample, const FeatureColumn& column) {
  constexpr int64_t kMostKnots = 32;
  std::vector<std::pair<Term, int64_t>> numbers;
  int64_t total = 0;
  ForEachUsedCell(sample, column, [&](std::span<const Term> cell, int64_t uses) {
    numbers.emplace_back(cell.front(), uses);
    total += uses;
  });
  std::ranges::sort(numbers);
  const int64_t steps = std::clamp<int64_t>(total / 40, 2, kMostKnots - 1);
  Terms distinct;
  Terms knots;
  for (int64_t below = 0, passed = 0; const auto& [number, uses] : numbers) {
    if (distinct.empty() || distinct.back() != number) distinct.push_back(number);
    below += uses;
    if (below * steps < passed * total) continue;
    knots.push_back(number);
    passed = below * steps / total + 1;
  }
  return std::ssize(distinct) <= steps + 1 ? distinct : knots;
}

// Their mean, and then their root mean square distance from it.
std::vector<float> MomentsOf(const Sample& sample, const FeatureColumn& column) {
  std::vector<double> sums;
  double squares = 0;
  double count = 0;
  for (int64_t row = 0; row < sample.rows.size() && sums.empty(); ++row)
    sums.resize(2 * column.In(sample.rows[row]).size());
  ForEachUsedCell(sample, column, [&](std::span<const Term> cell, int64_t /*uses*/) {
    if (2 * cell.size() != sums.size()) return;
    ++count;
    for (size_t i = 0; i < cell.size(); ++i) {
      const auto [first, second] = std::pair<double, double>(FeatureColumn::ElementsIn(cell[i]));
      sums[2 * i] += first;
      sums[2 * i + 1] += second;
      squares += first * first + second * second;
    }
  });
  count = std::max(count, 1.0);
  std::vector<float> moments;
  double variance = squares / count;
  for (const double sum : sums) {
    moments.push_back(static_cast<float>(sum / count));
    variance -= sum / count * sum / count;
  }
  moments.push_back(variance > 1e-30 ? static_cast<float>(std::sqrt(variance)) : 1);
  return moments;
}

// Those of the column of this name, or none.
std::span<const float> MomentsIn(const FeatureSpace& space, const std::string& name) {
  std::span<const float> rest = space.parts().moments;
  for (size_t i = 0; i < space.columns().size(); ++i) {
    if (space.columns()[i].kind() != FeatureKind::kVector) continue;
    const size_t count = space.parts().sizes[i] + 1;
    if (space.columns()[i].name() == name) return rest.first(count);
    rest = rest.subspan(count);
  }
  return {};
}

// Enough for all the known words of 99 cells in 100.
int64_t RoomForWords(const Sample& sample, const FeatureColumn& column, const FeatureSpace& known) {
  if (column.kind() == FeatureKind::kCategory) return 1;
  std::vector<int64_t> cells(kMostInCell + 1);
  ForEachUsedCell(sample, column, [&](std::span<const Term> cell, int64_t /*uses*/) {
    const auto is_known = [&](Term term) { return known.Find(term) >= 0; };
    ++cells[std::min(std::ranges::count_if(cell, is_known), kMostInCell)];
  });
  std::partial_sum(cells.begin(), cells.end(), cells.begin());
  const auto most = std::ranges::lower_bound(cells, cells.back() - cells.back() / 100);
  return std::max<int64_t>(most - cells.begin(), 2);
}

}  // namespace

FeatureSpace::FeatureSpace(Parts parts) {
  State state = {.columns = ColumnsOf(parts.kinds)};
  state.tokens.reserve(parts.terms.size());
  for (const Term term : parts.terms) state.tokens.emplace(term, state.tokens.size());
  for (size_t i = 0; i < state.columns.size(); ++i) {
    const bool is_vector = state.columns[i].kind() == FeatureKind::kVector;
    state.width += is_vector ? 1 : parts.sizes[i];
    state.length += is_vector ? parts.sizes[i] : 0;
  }
  state.parts = std::move(parts);
  state_ = std::make_shared<const State>(std::move(state));
}

FeatureSpace FeatureSpace::Fit(const Sample& sample, const FeatureSpace& earlier) {
  if (sample.kinds.empty()) return {};
  Parts parts = {.kinds = sample.kinds, .terms = CommonWords(sample, earlier.parts().terms)};
  const FeatureSpace words({.terms = parts.terms});
  for (const FeatureColumn& column : ColumnsOf(sample.kinds)) {
    if (sample.of_items) parts.terms.push_back(column.blank());
    if (column.kind() == FeatureKind::kNumber) {
      const std::span kept = column.Among(earlier.parts().terms);
      const Terms knots =
          kept.empty() ? Quantiles(sample, column) : Terms(kept.begin(), kept.end());
      parts.terms.insert(parts.terms.end(), knots.begin(), knots.end());
      parts.sizes.push_back(2);
    } else if (column.kind() == FeatureKind::kVector) {
      std::vector<float> moments = MomentsOf(sample, column);
      if (const std::span kept = MomentsIn(earlier, column.name()); kept.size() == moments.size())
        moments.assign(kept.begin(), kept.end());
      parts.moments.insert(parts.moments.end(), moments.begin(), moments.end());
      parts.sizes.push_back(std::ssize(moments) - 1);
    } else {
      parts.sizes.push_back(RoomForWords(sample, column, words));
    }
  }
  std::ranges::sort(parts.terms);
  parts.terms.erase(std::ranges::unique(parts.terms).begin(), parts.terms.end());
  return FeatureSpace(std::move(parts));
}

absl::StatusOr<FeatureSpace> FeatureSpace::From(Parts parts) {
  absl::Status unsound = internal::BadInput("the parts of its features do not agree");
  if (parts.sizes.size() != parts.kinds.size() ||
      std::ranges::adjacent_find(parts.terms, std::greater_equal()) != parts.terms.end() ||
      !std::ranges::all_of(parts.moments, [](float moment) { return std::isfinite(moment); }))
    return unsound;
  size_t moments = 0;
  for (auto size = parts.sizes.begin(); const auto& [name, kind] : parts.kinds) {
    const int64_t own = *size++;
    if (kind != FeatureKind::kVector) {
      if (kind > FeatureKind::kVector || own < (kind == FeatureKind::kNumber ? 2 : 1) ||
          own > kMostInCell)
        return unsound;
      continue;
    }
    if (own < 0 || own % 2 != 0 || own > int64_t{FeatureColumn::kLongestVector}) return unsound;
    moments += own + 1;
  }
  if (moments != parts.moments.size()) return unsound;
  return FeatureSpace(std::move(parts));
}

int32_t FeatureSpace::Find(Term term) const {
  const auto found = state_->tokens.find(term);
  return found != state_->tokens.end() ? found->second : -1;
}

absl::Status FeatureSpace::CheckVectors(std::span<const Term> row) const {
  for (size_t i = 0; vector_length() > 0 && i < columns().size(); ++i) {
    const FeatureColumn& column = columns()[i];
    const int64_t given = 2 * std::ssize(column.In(row));
    if (column.kind() == FeatureKind::kVector && given > 0 && given != parts().sizes[i])
      return internal::BadInput(internal::Quoted(column.name()), " has a ",
                                given < parts().sizes[i] ? "shorter" : "longer",
                                " vector than the model was trained with");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Term>> FeatureSpace::Parse(const Cells& cells) const {
  REEL_ASSIGN_OR_RETURN(Terms terms, TermsOf(columns(), cells));
  REEL_RETURN_IF_ERROR(CheckVectors(terms));
  return terms;
}

}  // namespace reel
