// What a model says of given candidates, and the second stage that orders a list by that.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "reel/serve/request.h"

namespace reel {

// A row for each of one user's candidates, in their order. That of a candidate which the model does
// not know holds NaN.
struct Scores {
  int64_t size() const { return columns.empty() ? 0 : std::ssize(values) / std::ssize(columns); }
  std::span<const float> operator[](int64_t candidate) const {
    return std::span(values).subspan(candidate * columns.size(), columns.size());
  }
  // Throws if there is no such row or column.
  float At(int64_t candidate, std::string_view column) const;

  // The model's labels, whose values are probabilities. A model without any has "score", which is
  // that of a Recommendation.
  std::vector<std::string> columns;
  std::vector<float> values;
  // As in Recommendation. Only "score" goes by popularity.
  int64_t unknown_events = 0;
  bool by_popularity = false;
  // Whether the columns are labels.
  bool has_labels = false;
};

// What each label is worth. One that is left out counts for nothing.
using LabelWeights = std::map<std::string, double>;

// An error unless there are some weights, all finite and of these `labels`.
absl::Status CheckWeights(const LabelWeights& weights, const std::vector<std::string>& labels);

struct Reranked {
  // Its scores are the weighted sums.
  Recommendation best;
  // With a row for each of those items.
  Scores scores;
};

// The `k` items of `retrieved` whose `scores` have the highest weighted sum. Ties keep their order.
// It throws what CheckWeights finds.
Reranked Rerank(const Recommendation& retrieved, const Scores& scores, const LabelWeights& weights,
                int64_t k);

}  // namespace reel
