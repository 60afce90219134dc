#include "reel/serve/model.h"

#include <algorithm>
#include <array>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"
#include "reel/serve/engine.h"

namespace reel {
namespace {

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
  IndexedRequest(const Request& request, std::vector<int32_t> items, const FeatureSpaces& spaces)
      : request_(request),
        items_(std::move(items)),
        user_(internal::RequireTerms(spaces.users, request.user)) {
    Require(!request.time || request.times.size() == request.history.size(), "Recommend",
            "the time of a request needs those of the events");
    for (const Cells& cells : request.details) {
      details_.push_back(terms_.size());
      terms_.Add(internal::RequireTerms(spaces.events, cells));
    }
  }

  History history() const {
    return {.items = items_,
            .times = request_.times,
            .request_time = request_.time,
            .details = details_,
            .detail_terms = &terms_,
            .user = user_};
  }

 private:
  const Request& request_;
  std::vector<int32_t> items_;
  std::vector<Term> user_;
  std::vector<Details> details_;
  TermLists terms_ = TermLists::ForDetails();
};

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
  std::vector<int32_t> indices(request.history.size());
  std::ranges::transform(request.history, indices.begin(),
                         [&](const std::string& id) { return items().Find(id).value_or(-1); });
  const IndexedRequest indexed(request, std::move(indices), features());
  return RecommendEach(std::array{indexed.history()}, k, among).front();
}

Scores Model::Score(const Request& request, const std::vector<std::string>& candidates) const {
  const IndexedRequest indexed(request, engine()->IndicesOf(request.history), features());
  const std::vector<int32_t> items = engine()->IndicesOf(candidates);
  return std::move(ScoreEach(std::array{indexed.history()}, std::array{std::span(items)}).front());
}

std::vector<Scores> Model::ScoreEach(std::span<const History> histories,
                                     CandidateLists candidates) const {
  Require(histories.size() == candidates.size(), "Score", histories.size(),
          " histories do not match ", candidates.size(), " lists of candidates");
  for (const History& history : histories)
    internal::RequireHistory(history, engine()->recommender());
  for (const std::span own : candidates) internal::RequireItems(own, engine()->recommender());
  return engine()->Score(histories, candidates);
}

std::vector<Recommendation> Model::RecommendEach(std::span<const History> histories, int64_t k,
                                                 const Shortlist& among) const {
  for (const History& history : histories)
    internal::RequireHistory(history, engine()->recommender());
  return engine()->Recommend(histories, k, among);
}

std::vector<int32_t> Model::Rank(std::span<const History> histories,
                                 std::span<const int32_t> targets) const {
  for (const History& history : histories)
    internal::RequireHistory(history, engine()->recommender());
  internal::RequireItems(targets, engine()->recommender());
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
const std::vector<int32_t>& Model::new_items() const { return engine()->new_items(); }

std::vector<std::string> Model::score_columns() const { return engine()->ScoreColumns(); }

const FeatureSpaces& Model::features() const { return engine()->recommender().spaces(); }

const ModelConfig& Model::config() const { return engine()->recommender().config(); }
bool Model::excludes_seen() const { return engine()->excludes_seen(); }

}  // namespace reel
