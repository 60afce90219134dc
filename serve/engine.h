#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/models/popularity.h"
#include "reel/models/scorer.h"
#include "reel/serve/context_pool.h"
#include "reel/serve/model_file.h"
#include "reel/serve/model_options.h"
#include "reel/serve/request.h"
#include "reel/serve/scores.h"
#include "reel/serve/shortlist.h"
#include "reel/serve/user_group.h"

namespace reel::internal {

using ItemIndices = absl::flat_hash_map<std::string_view, int32_t>;

// The chances of the labels for all of a call's candidates in turn.
using ChancesOf = std::function<std::vector<float>()>;

// A Question in the terms of one model, or what is wrong with it.
struct IndexedQuestion {
  absl::StatusOr<History> history;
  int64_t k = 0;
  const ItemLists* lists = nullptr;
};

using Answers = std::vector<absl::StatusOr<Recommendation>>;

// A loaded model, as its handles and its stream pools share it. Once it is loaded, only its
// contexts change, and what it builds at first use. It ranks by popularity for a user who has no
// known item.
class Engine final : public Ranker {
 public:
  // Call Load before anything else.
  Engine(const StoredModel& stored, const ModelOptions& options);
  absl::Status Load(const StoredModel& stored);

  ContextPool& contexts() const { return contexts_; }
  const Recommender& recommender() const { return recommender_; }
  const Vocabulary& items() const { return items_; }
  const std::vector<int32_t>& new_items() const { return new_items_; }
  bool excludes_seen() const { return exclude_seen_; }
  std::vector<std::string> ScoreColumns() const {
    return recommender_.has_labels() ? recommender_.config().rank.LabelNames()
                                     : std::vector<std::string>{"score"};
  }
  // Of a table that was kept rather than copied, and so belongs to none of the contexts.
  int64_t kept_bytes() const { return kept_bytes_; }

  // Finds an id sooner than items() does, if it is spelt alike. The first call builds it.
  const ItemIndices& Indices() const;
  // By way of those, with -1 for an unknown id.
  int32_t IndexOf(std::string_view id, const ItemIndices& indices) const {
    const auto found = indices.find(id);
    return found != indices.end() ? found->second : items_.Find(id).value_or(-1);
  }
  std::vector<int32_t> IndicesOf(std::span<const std::string> ids) const;

  // These borrow a context, so the caller must not hold one. They take histories on trust, and
  // encode them unless there are `queries`.
  std::vector<Recommendation> Recommend(std::span<const History> histories, int64_t k,
                                        const Shortlist& among,
                                        const QueriesOf& queries = {}) const;
  Answers AnswerEach(std::span<const IndexedQuestion> questions,
                     const QueriesOf& queries = {}) const;
  // A model with labels takes `chances` instead, if there are any.
  std::vector<Scores> Score(std::span<const History> histories, CandidateLists candidates,
                            const QueriesOf& queries = {}, const ChancesOf& chances = {}) const;
  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const override;
  BestItems Best(std::span<const History> histories, int64_t k, ItemSubset among) const override;
  // That of a user who has no known item is empty.
  std::vector<Vector> UserVectors(std::span<const History> histories,
                                  const QueriesOf& queries = {}) const;
  // For one user, for whom that is an error.
  absl::StatusOr<Vector> UserVector(const History& history, const QueriesOf& queries = {}) const;
  std::vector<Vector> ItemVectors(std::span<const int32_t> items) const;
  std::vector<Recommendation> Similar(std::span<const int32_t> items, int64_t k,
                                      const Shortlist& among) const;

 private:
  BestItems BestFor(const QueriesOf& queries, std::span<const History> histories,
                    std::span<const Choice> choices) const;
  Answers Answer(const QueriesOf& queries, std::span<const History> histories,
                 std::span<const Choice> choices) const;
  Recommendation Named(std::span<const ScoredIndex> best) const;
  // Those of all users end to end.
  std::vector<float> NextItemScores(std::span<const History> histories, CandidateLists candidates,
                                    const QueriesOf& queries) const;
  // An error unless a user who got no item had none left to get.
  absl::Status CheckNoneLeft(const History& history, const Choice& choice) const;

  mutable ContextPool contexts_;
  Recommender recommender_;
  std::unique_ptr<const Scorer> scorer_;
  Vocabulary items_;
  std::vector<int32_t> new_items_;
  bool exclude_seen_;
  Popularity popularity_;
  int64_t kept_bytes_ = 0;
  mutable std::mutex indices_mutex_;
  mutable ItemIndices indices_;
  mutable std::mutex directions_mutex_;
  mutable Tensor directions_;
};

}  // namespace reel::internal
