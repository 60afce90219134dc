#include "reel/serve/scores.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/models/ranker.h"

namespace reel {

float Scores::At(int64_t candidate, std::string_view column) const {
  const auto found = std::ranges::find(columns, column);
  Require(found != columns.end(), "Scores", "there is no column ", internal::Quoted(column),
          ", only ", internal::Listed(columns));
  Require(candidate >= 0 && candidate < size(), "Scores", "there is no candidate ", candidate,
          " among ", size());
  return (*this)[candidate][found - columns.begin()];
}

absl::Status CheckWeights(const LabelWeights& weights, const std::vector<std::string>& labels) {
  constexpr double kLargest = 1e30;
  using internal::BadInput;
  if (labels.empty()) return BadInput("the model was trained without rank.labels");
  if (weights.empty()) return BadInput("it needs a weight for at least one label");
  for (const auto& [label, weight] : weights) {
    if (std::ranges::count(labels, label) == 0)
      return BadInput("there is no label ", internal::Quoted(label), ", only ",
                      internal::Listed(labels));
    if (std::isnan(weight) || std::abs(weight) > kLargest)
      return BadInput("the weight of ", label, " is NaN, infinite or vast");
  }
  return absl::OkStatus();
}

Reranked Rerank(const Recommendation& retrieved, const Scores& scores, const LabelWeights& weights,
                int64_t k) {
  const absl::Status sound = CheckWeights(weights, scores.columns);
  Require(sound.ok(), "Rerank", sound.message());
  Require(k > 0 && scores.size() == std::ssize(retrieved.items), "Rerank",
          "it needs a positive k, and a row of scores for each of ", retrieved.items.size(),
          " items");
  std::vector<ScoredIndex> order;
  for (int32_t row = 0; row < scores.size(); ++row) {
    double sum = 0;
    for (const auto& [label, weight] : weights) sum += weight * scores.At(row, label);
    if (!std::isnan(sum)) order.push_back({row, static_cast<float>(sum)});
  }
  std::ranges::stable_sort(order, std::greater(), &ScoredIndex::score);
  order.resize(std::min(k, std::ssize(order)));

  Reranked result = {.best = retrieved, .scores = scores};
  result.best.items.clear();
  result.scores.values.clear();
  for (const auto [row, sum] : order) {
    result.best.items.push_back({retrieved.items[row].id, sum});
    result.scores.values.insert(result.scores.values.end(), scores[row].begin(), scores[row].end());
  }
  return result;
}

}  // namespace reel
