#include "reel/serve/model.h"

#include <algorithm>
#include <array>
#include <deque>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"
#include "reel/serve/engine.h"

namespace reel {
namespace {

using internal::RequireOk;

// What loading frees on the host must not stay in the calling thread's cache.
constexpr ContextOptions kUncached = {.threads = 1, .max_cached_bytes = 0};

std::filesystem::path ModelFileAt(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error) ? path / kModelFile : path;
}

void DeleteIfUsable(const internal::Engine* engine) {
  if (engine->contexts().forks().usable()) delete engine;
}

// A request in the terms of one model. The request must outlive it.
class IndexedRequest {
 public:
  IndexedRequest(const Request& request, std::vector<int32_t> items)
      : request_(request), items_(std::move(items)) {}

  // Call it once. The history lasts as long as this.
  absl::StatusOr<History> For(const Recommender& model) {
    REEL_ASSIGN_OR_RETURN(user_, model.spaces().users.Parse(request_.user));
    if (request_.time && request_.times.size() != request_.history.size())
      return internal::BadInput("the time of a request needs those of the events");
    for (const Cells& cells : request_.details) {
      REEL_ASSIGN_OR_RETURN(const std::vector<Term> terms, model.spaces().events.Parse(cells));
      details_.push_back(terms_.size());
      terms_.Add(terms);
    }
    const History history = {.items = items_,
                             .times = request_.times,
                             .request_time = request_.time,
                             .details = details_,
                             .detail_terms = &terms_,
                             .user = user_};
    REEL_RETURN_IF_ERROR(internal::CheckHistory(history, model));
    return history;
  }

 private:
  const Request& request_;
  std::vector<int32_t> items_;
  std::vector<Term> user_;
  std::vector<Details> details_;
  TermLists terms_ = TermLists::ForDetails();
};

// Unlike Engine::IndicesOf it builds no index, which a program that asks once would not repay.
std::vector<int32_t> FindEach(const Vocabulary& items, std::span<const std::string> ids) {
  std::vector<int32_t> indices(ids.size());
  std::ranges::transform(ids, indices.begin(),
                         [&](const std::string& id) { return items.Find(id).value_or(-1); });
  return indices;
}

void RequireHistories(std::span<const History> histories, const Recommender& model) {
  for (const History& history : histories) RequireOk(internal::CheckHistory(history, model));
}

void RequireKnown(std::span<const int32_t> items, const Recommender& model) {
  Require(items.empty() || std::ranges::min(items) >= 0, "Model", "an unknown item has no vector");
  RequireOk(internal::CheckItems(items, model));
}

}  // namespace

absl::StatusOr<Model> Model::Load(const std::filesystem::path& path, const ModelOptions& options) {
  Context host(kUncached);
  const ContextScope scope(host);
  const std::filesystem::path file = ModelFileAt(path);
  REEL_ASSIGN_OR_RETURN(StoredModel stored, ReadModelFile(file));
  return internal::At(file.string(), From(std::move(stored), options));
}

absl::StatusOr<Model> Model::From(StoredModel stored, const ModelOptions& options) {
  REEL_RETURN_IF_ERROR(internal::CheckOptions(options));
  REEL_RETURN_IF_ERROR(SettleBranches(stored.config, options.branches));
  Context host(kUncached);
  const ContextScope scope(host);
  REEL_RETURN_IF_ERROR(internal::CheckContents(stored, options.branches));
  stored.item_counts.resize(stored.items.size());
  std::shared_ptr<internal::Engine> engine(new internal::Engine(stored, options), DeleteIfUsable);
  REEL_RETURN_IF_ERROR(engine->Load(stored));
  return Model(std::move(engine));
}

Recommendation Model::Answer(const Request& request, int64_t k, const Shortlist& among) const {
  IndexedRequest indexed(request, FindEach(items(), request.history));
  const History history = RequireOk(indexed.For(engine()->recommender()));
  return std::move(engine()->Recommend({&history, 1}, k, among).front());
}

std::vector<absl::StatusOr<Recommendation>> Model::AnswerEach(
    std::span<const Question> questions) const {
  std::deque<IndexedRequest> requests;
  std::vector<internal::IndexedQuestion> indexed;
  for (const auto& [request, k, lists] : questions) {
    IndexedRequest& own = requests.emplace_back(request, engine()->IndicesOf(request.history));
    indexed.push_back({own.For(engine()->recommender()), k, &lists});
  }
  return engine()->AnswerEach(indexed);
}

Scores Model::Score(const Request& request, const std::vector<std::string>& candidates) const {
  IndexedRequest indexed(request, engine()->IndicesOf(request.history));
  const History history = RequireOk(indexed.For(engine()->recommender()));
  const std::vector<int32_t> items = engine()->IndicesOf(candidates);
  return std::move(engine()->Score({&history, 1}, std::array{std::span(items)}).front());
}

std::vector<absl::StatusOr<Scores>> Model::ScoreEach(std::span<const Offer> offers) const {
  std::vector<absl::StatusOr<Scores>> answers;
  std::deque<IndexedRequest> requests;
  std::vector<History> histories;
  std::vector<std::vector<int32_t>> items;
  for (const auto& [request, candidates] : offers) {
    const absl::StatusOr<History> history =
        requests.emplace_back(request, engine()->IndicesOf(request.history))
            .For(engine()->recommender());
    answers.push_back(history.ok() ? absl::StatusOr<Scores>(Scores()) : history.status());
    if (!history.ok()) continue;
    histories.push_back(*history);
    items.push_back(engine()->IndicesOf(candidates));
  }
  std::vector<Scores> scores =
      engine()->Score(histories, std::vector<std::span<const int32_t>>(items.begin(), items.end()));
  for (auto next = scores.begin(); absl::StatusOr<Scores> & answer : answers) {
    if (answer.ok()) answer = std::move(*next++);
  }
  return answers;
}

absl::StatusOr<Recommendation> Model::Similar(std::string_view item, int64_t k,
                                              const Shortlist& among) const {
  REEL_ASSIGN_OR_RETURN(const int32_t index, IndexOf(item));
  return std::move(SimilarEach({&index, 1}, k, among).front());
}

absl::StatusOr<Vector> Model::ItemVector(std::string_view item) const {
  REEL_ASSIGN_OR_RETURN(const int32_t index, IndexOf(item));
  return std::move(ItemVectors({&index, 1}).front());
}

absl::StatusOr<Vector> Model::UserVector(const Request& request) const {
  IndexedRequest indexed(request, FindEach(items(), request.history));
  REEL_ASSIGN_OR_RETURN(const History history, indexed.For(engine()->recommender()));
  return engine()->UserVector(history);
}

std::vector<Scores> Model::ScoreEach(std::span<const History> histories,
                                     CandidateLists candidates) const {
  Require(histories.size() == candidates.size(), "Score", histories.size(),
          " histories do not match ", candidates.size(), " lists of candidates");
  RequireHistories(histories, engine()->recommender());
  for (const std::span own : candidates)
    RequireOk(internal::CheckItems(own, engine()->recommender()));
  return engine()->Score(histories, candidates);
}

std::vector<Recommendation> Model::RecommendEach(std::span<const History> histories, int64_t k,
                                                 const Shortlist& among) const {
  RequireHistories(histories, engine()->recommender());
  return engine()->Recommend(histories, k, among);
}

std::vector<Recommendation> Model::SimilarEach(std::span<const int32_t> items, int64_t k,
                                               const Shortlist& among) const {
  RequireKnown(items, engine()->recommender());
  return engine()->Similar(items, k, among);
}

std::vector<Vector> Model::ItemVectors(std::span<const int32_t> items) const {
  RequireKnown(items, engine()->recommender());
  return engine()->ItemVectors(items);
}

std::vector<Vector> Model::UserVectors(std::span<const History> histories) const {
  RequireHistories(histories, engine()->recommender());
  return engine()->UserVectors(histories);
}

std::vector<int32_t> Model::Rank(std::span<const History> histories,
                                 std::span<const int32_t> targets) const {
  RequireHistories(histories, engine()->recommender());
  RequireOk(internal::CheckItems(targets, engine()->recommender()));
  const size_t each =
      histories.empty() ? 0 : std::max<size_t>(targets.size() / histories.size(), 1);
  Require(histories.size() * each == targets.size(), "Rank", histories.size(),
          " histories do not match ", targets.size(), " targets");
  return engine()->Rank(histories, targets);
}

std::vector<std::string> Model::CaveatsOn(const Log& log) const {
  std::vector<std::string> caveats;
  if (const int64_t unknown = log.WithItems(items()).unknown_events(); unknown > 0) {
    caveats.push_back(internal::Text(unknown, " of ", log.events(),
                                     " events have items that the model does not know"));
  }
  if (!log.has_times() && (engine()->recommender().uses_times() || config().visits)) {
    caveats.emplace_back(
        "the model was trained with times and this log has none, so its events count as "
        "simultaneous");
  }
  const LogArrays& arrays = log.arrays();
  const auto note_missing = [&](const FeatureSpace& space, const FeatureKinds& given,
                                const char* of) {
    FeatureKinds missing;
    std::ranges::set_difference(space.kinds(), given, std::inserter(missing, missing.end()));
    if (!missing.empty())
      caveats.push_back(internal::Text("the model reads ", Describe(missing), " of each ", of,
                                       ", and is not given that here"));
  };
  note_missing(features().events, arrays.features ? arrays.features->kinds : FeatureKinds(),
               "event");
  note_missing(features().users, arrays.user_table.kinds(), "user");
  if (!features().users.empty() && !arrays.user_table.empty()) {
    if (const int64_t without = CountMissingIn(arrays.user_table.ids(), log.users());
        2 * without > log.users().size())
      caveats.push_back(
          internal::Text(without, " of ", log.users().size(), " users have no row in their table"));
  }
  return caveats;
}

MemoryUse Model::memory() const {
  MemoryUse use = {.bytes_in_use = engine()->kept_bytes()};
  engine()->contexts().ForEach([&](const Context& context) {
    use.bytes_in_use += context.bytes_in_use();
    use.bytes_cached += context.bytes_cached();
  });
  return use;
}

void Model::ReleaseCachedMemory() const {
  engine()->contexts().ForEach(&Context::ReleaseCachedMemory);
}

void Model::Synchronize() const {
  engine()->contexts().Run([] { Context::Current().Synchronize(); });
}

const std::shared_ptr<const internal::Engine>& Model::engine() const {
  Require(engine_ != nullptr, "Model", "it has been moved from");
  return engine_;
}

const Ranker& Model::ranker() const { return *engine(); }
const Vocabulary& Model::items() const { return engine()->items(); }

absl::StatusOr<int32_t> Model::IndexOf(std::string_view item) const {
  if (const std::optional<int32_t> index = items().Find(item)) return *index;
  return absl::NotFoundError("the model does not know the item " + internal::Quoted(item));
}

const std::vector<int32_t>& Model::new_items() const { return engine()->new_items(); }

std::vector<std::string> Model::score_columns() const { return engine()->ScoreColumns(); }

const FeatureSpaces& Model::features() const { return engine()->recommender().spaces(); }

const ModelConfig& Model::config() const { return engine()->recommender().config(); }
Device Model::device() const { return engine()->contexts().device(); }
int Model::concurrency() const { return engine()->contexts().size(); }
bool Model::excludes_seen() const { return engine()->excludes_seen(); }

}  // namespace reel
