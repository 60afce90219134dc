#include "reel/serve/engine.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <ranges>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/core/internal/threads.h"
#include "reel/models/label_scorer.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/serve/checks.h"

namespace reel::internal {
namespace {

int ConcurrencyOf(const ModelOptions& options) {
  if (options.concurrency > 0) return options.concurrency;
  return options.threads > 0 ? std::max(UsableCores() / options.threads, 1) : 1;
}

std::vector<int64_t> CountsInCatalogue(const StoredModel& stored) {
  if (stored.item_table.empty()) return stored.item_counts;
  std::vector<int64_t> counts;
  for (const int32_t row : IndicesIn(stored.items, stored.catalogue()))
    counts.push_back(row < 0 ? 0 : stored.item_counts[row]);
  return counts;
}

// The same choice for each of some users. Denied items cost each of them time, so where that adds
// up to more than the catalogue, they share a list of the others.
class SharedChoice {
 public:
  SharedChoice(int64_t k, const Shortlist& among, int64_t users, int32_t catalogue)
      : choice_{k, among.subset(), among.denied()} {
    if (users * std::ssize(among.denied()) <= catalogue) return;
    std::ranges::set_difference(std::views::iota(0, catalogue), among.denied(),
                                std::back_inserter(others_));
    choice_ = {k, {others_}};
  }

  const Choice& operator*() const { return choice_; }

 private:
  std::vector<int32_t> others_;
  Choice choice_;
};

// How far to believe each item's vector. That of a rare item is mostly noise, and among so many
// such items some would be close to any other by chance. Features give each a sound vector.
std::vector<float> TrustInItems(const Recommender& model, std::span<const int64_t> counts) {
  constexpr float kEventsForHalf = 5;
  std::vector<float> trust(counts.size(), 1);
  if (!model.spaces().items.empty()) return trust;
  std::ranges::transform(counts, trust.begin(), [](int64_t count) {
    const auto events = static_cast<float>(std::max<int64_t>(count, 1));
    return events / (events + kEventsForHalf);
  });
  return trust;
}

std::vector<Vector> RowsOnHost(const Tensor& matrix, double scale) {
  const std::vector<float> all = matrix.To(DType::kF32).ToVector<float>();
  std::vector<Vector> rows;
  for (std::span rest = all; !rest.empty(); rest = rest.subspan(matrix.cols())) {
    for (float& value : rows.emplace_back(rest.begin(), rest.begin() + matrix.cols()))
      value *= static_cast<float>(scale);
  }
  return rows;
}

}  // namespace

Engine::Engine(const StoredModel& stored, const ModelOptions& options)
    : contexts_(
          {.device = options.device,
           .precision = PrecisionOn(options.device, options.precision.value_or(stored.precision)),
           .threads = options.threads,
           .cuda_stream = options.cuda_stream,
           .max_cached_bytes = options.max_cached_bytes},
          ConcurrencyOf(options)),
      // With a single item until it is loaded, so that no large table is drawn.
      recommender_(contexts_.Run(
          [&] { return Recommender(stored.config, 1, options.branches, stored.features); })),
      items_(stored.catalogue()),
      exclude_seen_(options.exclude_seen.value_or(stored.exclude_seen)),
      popularity_(CountsInCatalogue(stored),
                  {.exclude_seen = exclude_seen_, .ranks_as_listed = true}) {}

absl::Status Engine::Load(const StoredModel& stored) {
  return contexts_.Run([&] {
    ItemEncoder& items = recommender_.items();
    const bool keeps = items.MakeRoomFor(stored.weights, stored.items.size());
    REEL_RETURN_IF_ERROR(recommender_.SetWeights(stored.weights));
    if (!stored.item_table.empty()) {
      // From here on, features of items cost nothing.
      items = items.Catalogue(stored.items, stored.item_table);
      for (int32_t item = 0; const int32_t row : IndicesIn(stored.items, items_)) {
        if (row < 0) new_items_.push_back(item);
        ++item;
      }
    } else if (keeps) {
      kept_bytes_ = items.table().bytes();
    }
    for (const Parameter& parameter : recommender_.Parameters()) {
      if (!parameter.is_table && !parameter.frozen) Freeze(*parameter.value);
    }
    scorer_ = std::make_unique<Scorer>(
        recommender_, Scorer::Options{.exclude_seen = exclude_seen_, .sketch = true});
    Context::Current().ReleaseCachedMemory();
    return absl::OkStatus();
  });
}

const ItemIndices& Engine::Indices() const {
  const ForkGuard::Call call(contexts_.forks());
  const std::scoped_lock lock(indices_mutex_);
  if (indices_.empty()) {
    indices_.reserve(items_.size());
    for (int32_t item = 0; item < items_.size(); ++item) indices_.emplace(items_[item], item);
  }
  return indices_;
}

std::vector<int32_t> Engine::IndicesOf(std::span<const std::string> ids) const {
  const ItemIndices& indices = Indices();
  std::vector<int32_t> found(ids.size());
  std::ranges::transform(ids, found.begin(),
                         [&](const std::string& id) { return IndexOf(id, indices); });
  return found;
}

std::vector<Recommendation> Engine::Recommend(std::span<const History> histories, int64_t k,
                                              const Shortlist& among,
                                              const QueriesOf& queries) const {
  Require(k > 0, "Recommend", "k must be positive, got ", k);
  if (!among.IsFor(items_)) return Recommend(histories, k, among.For(items_), queries);

  const SharedChoice choice(k, among, std::ssize(histories), items_.size());
  std::vector<Recommendation> answers;
  for (auto& answer : Answer(queries, histories, std::vector(histories.size(), *choice)))
    answers.push_back(RequireOk(std::move(answer)));
  return answers;
}

Answers Engine::AnswerEach(std::span<const IndexedQuestion> questions,
                           const QueriesOf& queries) const {
  // A faulty question stays in its place, as one for no item after no event.
  std::vector<History> histories(questions.size());
  std::vector<Choice> choices(questions.size());
  std::vector<Shortlist> lists(questions.size());
  for (size_t user = 0; user < questions.size(); ++user) {
    const auto& [history, k, own] = questions[user];
    if (!history.ok() || k <= 0) continue;
    histories[user] = *history;
    lists[user] = Shortlist(items_, *own);
    choices[user] = {k, lists[user].subset(), lists[user].denied()};
  }
  Answers answers = Answer(queries, histories, choices);
  for (size_t user = 0; user < questions.size(); ++user) {
    const IndexedQuestion& question = questions[user];
    if (question.k <= 0) answers[user] = BadInput("k must be positive, got ", question.k);
    if (!question.history.ok()) answers[user] = question.history.status();
  }
  return answers;
}

Answers Engine::Answer(const QueriesOf& queries, std::span<const History> histories,
                       std::span<const Choice> choices) const {
  const BestItems best = BestFor(queries, histories, choices);
  Answers answers(histories.size());
  for (size_t user = 0; user < histories.size(); ++user) {
    Recommendation answer = Named(best[user]);
    answer.unknown_events = histories[user].unknown_events();
    answer.by_popularity = answer.unknown_events == histories[user].size();
    const absl::Status sound = answer.items.empty() && !answer.by_popularity
                                   ? CheckNoneLeft(histories[user], choices[user])
                                   : absl::OkStatus();
    answers[user] = sound.ok() ? absl::StatusOr<Recommendation>(std::move(answer)) : sound;
  }
  return answers;
}

Recommendation Engine::Named(std::span<const ScoredIndex> best) const {
  Recommendation named;
  named.items.reserve(best.size());
  for (const auto [item, score] : best) named.items.push_back({std::string(items_[item]), score});
  return named;
}

std::vector<Vector> Engine::UserVectors(std::span<const History> histories,
                                        const QueriesOf& queries) const {
  const UserGroup known = KnownAndCold(histories).first;
  std::vector<Vector> vectors(histories.size());
  if (known.places.empty()) return vectors;
  contexts_.Run([&] {
    const Tensor all = queries ? queries(known.places) : scorer_->Encode(known.histories);
    known.PutBack(RowsOnHost(all, recommender_.score_scale()), 1, vectors);
  });
  return vectors;
}

absl::StatusOr<Vector> Engine::UserVector(const History& history, const QueriesOf& queries) const {
  Vector vector = std::move(UserVectors({&history, 1}, queries).front());
  if (vector.empty()) return absl::NotFoundError("the history has no item that the model knows");
  return vector;
}

std::vector<Vector> Engine::ItemVectors(std::span<const int32_t> items) const {
  if (items.empty()) return {};
  return contexts_.Run([&] {
    const Tensor ids = Tensor::Of(std::vector(items.begin(), items.end()));
    return RowsOnHost(GatherRows(scorer_->item_vectors(), ids), 1);
  });
}

std::vector<Recommendation> Engine::Similar(std::span<const int32_t> items, int64_t k,
                                            const Shortlist& among) const {
  Require(k > 0, "Similar", "k must be positive, got ", k);
  if (!among.IsFor(items_)) return Similar(items, k, among.For(items_));

  const SharedChoice choice(k, among, std::ssize(items), items_.size());
  const BestItems best = contexts_.Run([&] {
    if (const std::scoped_lock lock(directions_mutex_); !directions_.defined())
      directions_ =
          recommender_.items().Directions(TrustInItems(recommender_, popularity_.counts()));
    return Scorer::Nearest(directions_, items, k, (*choice).among, (*choice).denied);
  });
  std::vector<Recommendation> answers(items.size());
  std::ranges::transform(best, answers.begin(), std::bind_front(&Engine::Named, this));
  return answers;
}

std::vector<Scores> Engine::Score(std::span<const History> histories, CandidateLists candidates,
                                  const QueriesOf& queries, const ChancesOf& chances) const {
  const bool has_labels = recommender_.has_labels();
  const auto predict = [&] {
    return chances ? chances()
                   : PredictLabels(recommender_, recommender_.items(), histories, candidates);
  };
  const std::vector<float> all =
      has_labels ? contexts_.Run(predict) : NextItemScores(histories, candidates, queries);
  const std::vector<std::string> columns = ScoreColumns();

  std::vector<Scores> answers(histories.size(), {.columns = columns, .has_labels = has_labels});
  auto next = all.begin();
  for (size_t user = 0; user < histories.size(); ++user) {
    Scores& answer = answers[user];
    answer.unknown_events = histories[user].unknown_events();
    answer.by_popularity = !has_labels && answer.unknown_events == histories[user].size();
    const auto first =
        std::exchange(next, next + std::ssize(candidates[user]) * std::ssize(columns));
    answer.values.assign(first, next);
    for (auto row = answer.values.begin(); const int32_t item : candidates[user]) {
      if (item < 0) std::fill_n(row, columns.size(), std::numeric_limits<float>::quiet_NaN());
      row += std::ssize(columns);
    }
  }
  return answers;
}

std::vector<float> Engine::NextItemScores(std::span<const History> histories,
                                          CandidateLists candidates,
                                          const QueriesOf& queries) const {
  const UserGroup known = KnownAndCold(histories).first;
  std::vector<std::span<const int32_t>> lists(known.places.size());
  std::ranges::transform(known.places, lists.begin(),
                         [&](size_t user) { return candidates[user]; });
  const std::vector<float> scored = contexts_.Run(
      [&] { return scorer_->ScoresFor(known.Among(queries), known.histories, lists); });
  std::vector<float> all;
  for (size_t user = 0, next = 0; user < histories.size(); ++user) {
    const bool is_known = std::ranges::binary_search(known.places, user);
    for (const int32_t item : candidates[user])
      all.push_back(is_known ? scored[next++] : popularity_.ScoreOf(std::max(item, 0)));
  }
  return all;
}

std::vector<int32_t> Engine::Rank(std::span<const History> histories,
                                  std::span<const int32_t> targets) const {
  if (histories.empty()) return {};
  const size_t each = targets.size() / histories.size();
  const auto [known, cold] = KnownAndCold(histories);
  std::vector<int32_t> ranks(targets.size());
  contexts_.Run([&] {
    known.PutBack(scorer_->Rank(known.histories, known.Pick(targets, each)), each, ranks);
  });
  cold.PutBack(popularity_.Rank(cold.histories, cold.Pick(targets, each)), each, ranks);
  return ranks;
}

BestItems Engine::Best(std::span<const History> histories, int64_t k, ItemSubset among) const {
  const Choice choice = {k, among};
  BestItems best = BestFor({}, histories, std::vector(histories.size(), choice));
  for (size_t user = 0; user < histories.size(); ++user) {
    if (best[user].empty()) RequireOk(CheckNoneLeft(histories[user], choice));
  }
  return best;
}

BestItems Engine::BestFor(const QueriesOf& queries, std::span<const History> histories,
                          std::span<const Choice> choices) const {
  const auto [known, cold] = KnownAndCold(histories);
  BestItems best(histories.size());
  const auto choose = [&, &known = known] {
    const std::vector<UserGroup> groups = known.ByList(choices);
    // Each list takes a pass of its own over its items, but all users are encoded together.
    const QueriesOf shared =
        groups.size() == 1
            ? queries
            : known.From(queries ? queries(known.places) : scorer_->Encode(known.histories));
    for (const UserGroup& group : groups) {
      const UserGroup::Wants wants = group.WantsAmong(choices);
      group.PutBack(scorer_->BestFor(group.Among(shared), group.histories, wants.most_k,
                                     wants.among, wants.denied),
                    1, best);
    }
  };
  if (!known.places.empty()) contexts_.Run(choose);
  for (const UserGroup& group : cold.ByList(choices)) {
    const UserGroup::Wants wants = group.WantsAmong(choices);
    const int64_t k = std::min<int64_t>(wants.most_k, items_.size()) + wants.most_denied;
    group.PutBack(popularity_.Best(group.histories, k, wants.among), 1, best);
  }
  for (const size_t user : cold.places) {
    std::erase_if(best[user], [&](ScoredIndex entry) {
      return std::ranges::binary_search(choices[user].denied, entry.item);
    });
  }
  for (size_t user = 0; user < best.size(); ++user)
    best[user].resize(std::min(choices[user].k, std::ssize(best[user])));
  return best;
}

absl::Status Engine::CheckNoneLeft(const History& history, const Choice& choice) const {
  const auto is_wanted = [&](int32_t item) {
    return choice.among.PlaceOf(item) >= 0 && !std::ranges::binary_search(choice.denied, item);
  };
  const int64_t seen = exclude_seen_ ? std::ssize(SeenItems(history, is_wanted)) : 0;
  if (seen + std::ssize(choice.denied) == choice.among.size(items_.size())) return absl::OkStatus();
  return absl::InternalError("the model's scores are not finite");
}

}  // namespace reel::internal
