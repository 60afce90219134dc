#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/log.h"
#include "reel/serve/model_file.h"
#include "reel/serve/model_options.h"
#include "reel/serve/request.h"
#include "reel/serve/scores.h"
#include "reel/serve/shortlist.h"

namespace reel {
namespace internal {
class Engine;
}  // namespace internal

// Of the tensors on a model's device, its stream pools' included.
struct MemoryUse {
  int64_t bytes_in_use = 0;
  int64_t bytes_cached = 0;
};

// A trained recommender, ready to answer: raw ids in, raw ids out. Copies share it, and any number
// of threads may call it. A call that throws, as with OutOfMemory, leaves it usable.
//
// A forked child can use a model on the CPU, unless another thread was in a call to it at the fork.
// Then, and on a GPU, the child's calls throw.
class Model {
 public:
  // `path` is a model file, or the directory of a run.
  static absl::StatusOr<Model> Load(const std::filesystem::path& path,
                                    const ModelOptions& options = {});
  // Copies the weights, but on the CPU keeps an item table that no other tensor shares.
  static absl::StatusOr<Model> From(StoredModel stored, const ModelOptions& options = {});

  // `history` is oldest first.
  Recommendation Recommend(const std::vector<std::string>& history, int64_t k,
                           const Shortlist& among = {}) const {
    return Answer({history}, k, among);
  }
  // The same for a history with times or features.
  Recommendation Answer(const Request& request, int64_t k, const Shortlist& among = {}) const;

  // Answers them together, which on a GPU is far quicker than one by one. A question that Answer
  // would throw for gets an error, and spoils no other.
  std::vector<absl::StatusOr<Recommendation>> AnswerEach(std::span<const Question> questions) const;

  // For each of the raw ids in `candidates`, be it seen or not: the probability of each label, or
  // without labels its score. No candidate's depends on the others, to rounding.
  Scores Score(const Request& request, const std::vector<std::string>& candidates) const;
  // The same for several requests together, with errors as in AnswerEach.
  std::vector<absl::StatusOr<Scores>> ScoreEach(std::span<const Offer> offers) const;

  // The other items whose vectors point most nearly the same way; docs/vectors.md gives the score.
  // The first call makes a copy of the item table. It is NotFound for an item that the model lacks.
  absl::StatusOr<Recommendation> Similar(std::string_view item, int64_t k,
                                         const Shortlist& among = {}) const;
  // The dot product of these two is a Recommendation's score, apart from any term for repeats. They
  // are NotFound for an unknown item, and for a history that has only such.
  absl::StatusOr<Vector> ItemVector(std::string_view item) const;
  absl::StatusOr<Vector> UserVector(const Request& request) const;

  // The calls from here to Rank take indices into this model's items(), as Log::WithItems gives.
  std::vector<Recommendation> RecommendEach(std::span<const History> histories, int64_t k,
                                            const Shortlist& among = {}) const;
  std::vector<Scores> ScoreEach(std::span<const History> histories,
                                CandidateLists candidates) const;
  std::vector<Recommendation> SimilarEach(std::span<const int32_t> items, int64_t k,
                                          const Shortlist& among = {}) const;
  std::vector<Vector> ItemVectors(std::span<const int32_t> items) const;
  // That of a history without a known item is empty.
  std::vector<Vector> UserVectors(std::span<const History> histories) const;
  // The rank, from 1, at which each history's target would be recommended. Ties count against it.
  // There may be several targets for each history in turn, the same number for all.
  std::vector<int32_t> Rank(std::span<const History> histories,
                            std::span<const int32_t> targets) const;
  // RecommendEach and Rank without raw ids or checks, for evaluation. It lasts as long as this
  // model.
  const Ranker& ranker() const;

  // A sentence for each way in which `log` falls short of what the model expects.
  std::vector<std::string> CaveatsOn(const Log& log) const;

  MemoryUse memory() const;
  void ReleaseCachedMemory() const;
  // Waits for the work that has been queued on a GPU.
  void Synchronize() const;

  const Vocabulary& items() const;
  // Its place among those, or NotFound.
  absl::StatusOr<int32_t> IndexOf(std::string_view item) const;
  // The indices of those that it knows by their features alone, ascending.
  const std::vector<int32_t>& new_items() const;
  // In alphabetical order. It has none unless it was trained with rank.labels.
  std::vector<std::string> labels() const { return config().rank.LabelNames(); }
  // Those, or else "score": the columns of its Scores.
  std::vector<std::string> score_columns() const;
  const FeatureSpaces& features() const;
  const ModelConfig& config() const;
  bool excludes_seen() const;
  Device device() const;
  // How many calls compute at once.
  int concurrency() const;

 private:
  friend class StreamPool;
  friend class UserStreams;

  explicit Model(std::shared_ptr<const internal::Engine> engine) : engine_(std::move(engine)) {}

  // Throws if this was moved from.
  const std::shared_ptr<const internal::Engine>& engine() const;

  std::shared_ptr<const internal::Engine> engine_;
};

}  // namespace reel
