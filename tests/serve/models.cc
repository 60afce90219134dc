#include "reel/tests/serve/models.h"

#include <map>

#include "reel/models/recommender.h"
#include "reel/tests/support.h"

namespace reel {

StoredModel RandomModel(const ModelConfig& config, int items, const BranchFactories& branches) {
  Context context;
  const ContextScope scope(context);
  std::vector<std::string> ids(items);
  for (int item = 0; item < items; ++item) ids[item] = std::to_string(item);
  std::ranges::sort(ids);
  StoredModel stored = {.config = config,
                        .precision = DType::kF32,
                        .items = Vocabulary({ids.begin(), ids.end()}),
                        .item_counts = std::vector<int64_t>(items, 1),
                        .weights = Recommender(config, items, branches).Weights()};
  for (auto& [name, weight] : stored.weights)
    weight = RandomNormal(weight.shape(), weight.rank() > 1 ? 1 / std::sqrt(weight.cols()) : 0.5);
  return stored;
}

void ExpectAlike(const Recommendation& actual, const Recommendation& expected, double tolerance) {
  EXPECT_EQ(actual.by_popularity, expected.by_popularity);
  ASSERT_EQ(actual.items.size(), expected.items.size());
  std::map<std::string, float> scores;
  for (const auto& [id, score] : expected.items) scores[id] = score;
  for (const auto& [id, score] : actual.items) {
    ASSERT_TRUE(scores.contains(id)) << id;
    ASSERT_NEAR(score, scores[id], tolerance) << id;
  }
}

}  // namespace reel
