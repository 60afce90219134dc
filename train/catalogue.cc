#include "reel/train/catalogue.h"

#include <algorithm>
#include <numeric>

namespace reel::internal {
namespace {

FeatureSpace FitItems(const StoredModel& model, const FeatureSpace& earlier) {
  const FeatureTable& table = model.item_table;
  if (table.empty()) return {};
  std::vector<int64_t> uses;
  for (const int32_t row : IndicesIn(model.items, table.ids())) uses.push_back(row < 0 ? 0 : 1);
  return FeatureSpace::Fit({table.kinds(), table.rows(), uses, /*of_items=*/true}, earlier);
}

FeatureSpace FitEvents(const Split& split, const FeatureSpace& earlier) {
  const EventFeatures* features = split.log().arrays().features.get();
  if (features == nullptr) return {};
  std::vector<int64_t> uses(features->details.size());
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    for (const Details details : split.Training(user).details) ++uses[details];
  }
  return FeatureSpace::Fit({features->kinds, features->details, uses}, earlier);
}

FeatureSpace FitUsers(const Split& split, const FeatureSpace& earlier) {
  const FeatureTable& table = split.log().arrays().user_table;
  if (table.empty()) return {};
  std::vector<int64_t> uses;
  for (const int32_t user : IndicesIn(split.log().users(), table.ids()))
    uses.push_back(user >= 0 && split.Training(user).size() > 1 ? 1 : 0);
  // A value that only a few users share would be learnt by heart, as their ids would.
  const int64_t least = std::clamp<int64_t>(std::reduce(uses.begin(), uses.end()) / 50, 2, 20);
  return FeatureSpace::Fit({table.kinds(), table.rows(), uses, /*of_items=*/false, least}, earlier);
}

}  // namespace

void ChooseItems(const Split& split, const Vocabulary& earlier, StoredModel& model) {
  const Vocabulary& all = split.log().items();
  std::vector<int64_t> counts = split.TrainingCounts();
  if (model.item_table.empty()) {
    model.items = all;
    model.item_counts = std::move(counts);
    return;
  }
  const std::vector<int32_t> earlier_rows = IndicesIn(earlier, all);
  std::vector<std::string_view> ids;
  model.item_counts.clear();
  for (int32_t item = 0; item < all.size(); ++item) {
    if (counts[item] == 0 && earlier_rows[item] < 0) continue;
    ids.push_back(all[item]);
    model.item_counts.push_back(counts[item]);
  }
  model.items = std::ssize(ids) < all.size() ? Vocabulary(ids) : all;
}

std::vector<std::string> IdleColumns(const FeatureSpaces& spaces) {
  std::vector<std::string> names;
  for (const FeatureSpace* space : {&spaces.items, &spaces.events, &spaces.users}) {
    for (const FeatureColumn& column : space->columns()) {
      if (column.kind() != FeatureKind::kVector && column.Among(space->parts().terms).empty())
        names.push_back(column.name());
    }
  }
  return names;
}

FeatureSpaces FitFeatures(const Split& split, const StoredModel& model,
                          const FeatureSpaces& earlier) {
  return {.items = FitItems(model, earlier.items),
          .events = FitEvents(split, earlier.events),
          .users = FitUsers(split, earlier.users)};
}

}  // namespace reel::internal
