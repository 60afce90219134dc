#include "reel/server/batch.h"

#include <algorithm>
#include <exception>
#include <new>
#include <utility>
#include <vector>

#include "reel/core/internal/status.h"
#include "reel/server/bodies.h"
#include "reel/server/replies.h"

namespace reel::internal {
namespace {

template <typename Body>
struct Parsed {
  Call& call;
  Body body;
};

// The calls to `path` whose bodies parse. The others get their error.
template <typename Body>
std::vector<Parsed<Body>> ParseEach(std::span<Call> calls, std::string_view path,
                                    absl::StatusOr<Body> (*parse)(std::string_view)) {
  std::vector<Parsed<Body>> parsed;
  for (Call& call : calls) {
    if (call.request.path != path) continue;
    if (absl::StatusOr<Body> body = parse(call.request.body); body.ok()) {
      parsed.push_back({call, *std::move(body)});
    } else {
      call.Answer(ErrorReply(body.status()));
    }
  }
  return parsed;
}

// One result for each of `subjects`, from those for the histories and those for the users.
template <typename Result>
std::vector<Result> Interleaved(std::span<const Subject* const> subjects,
                                std::vector<Result> of_histories, std::vector<Result> of_users) {
  std::vector<Result> all;
  auto history = of_histories.begin();
  auto user = of_users.begin();
  for (const Subject* subject : subjects)
    all.push_back(std::move(subject->user ? *user++ : *history++));
  return all;
}

class Batch {
 public:
  Batch(LiveRun& run, std::span<Call> calls) : run_(run), model_(run.model()), calls_(calls) {}

  void RecordEvents() {
    for (auto& [call, event] : ParseEach(calls_, kEventsPath, ParseEvent)) {
      const absl::Status recorded = run_.Record(std::move(event));
      call.Answer(recorded.ok() ? HttpReply{.body = "{}\n"} : ErrorReply(recorded));
    }
  }

  void Recommend() {
    auto parsed = ParseEach(calls_, kRecommendPath, ParseRecommend);
    std::vector<absl::StatusOr<Recommendation>> answers = Retrieve(parsed);
    std::vector<size_t> to_rank;
    std::vector<ScoreBody> retrieved;
    for (size_t i = 0; i < parsed.size(); ++i) {
      auto& [call, body] = parsed[i];
      if (!answers[i].ok()) {
        call.Answer(ErrorReply(answers[i].status()));
      } else if (!body.weights) {
        call.Answer(RecommendationReply(*answers[i]));
      } else {
        to_rank.push_back(i);
        retrieved.push_back({std::move(body.subject), answers[i]->Ids()});
      }
    }
    for (auto next = to_rank.begin(); const absl::StatusOr<Scores>& scores : ScoreEach(retrieved)) {
      auto& [call, body] = parsed[*next];
      call.Answer(Ranked(*answers[*next++], scores, body));
    }
  }

  void Score() {
    const auto parsed = ParseEach(calls_, kScorePath, ParseScore);
    std::vector<ScoreBody> bodies(parsed.size());
    std::ranges::transform(parsed, bodies.begin(), &Parsed<ScoreBody>::body);
    for (auto next = parsed.begin(); const absl::StatusOr<Scores>& scores : ScoreEach(bodies)) {
      const auto& [call, body] = *next++;
      call.Answer(scores.ok() ? ScoresReply(body.candidates, *scores)
                              : ErrorReply(scores.status()));
    }
  }

  void FindSimilar() {
    for (auto& [call, body] : ParseEach(calls_, kSimilarPath, ParseSimilar)) {
      const absl::StatusOr<Recommendation> similar =
          model_.Similar(body.item, body.k, Shortlist(model_.items(), std::move(body.lists)));
      call.Answer(similar.ok() ? SimilarReply(*similar) : ErrorReply(similar.status()));
    }
  }

 private:
  // It takes from each body what no second stage needs.
  std::vector<absl::StatusOr<Recommendation>> Retrieve(std::span<Parsed<RecommendBody>> parsed) {
    if (parsed.empty()) return {};
    std::vector<const Subject*> subjects;
    std::vector<Question> histories;
    std::vector<UserQuestion> users;
    for (auto& [call, body] : parsed) {
      auto& [user, request] = body.subject;
      const int64_t k = body.weights ? std::max(body.k, body.retrieve) : body.k;
      if (user) {
        users.push_back({{*user, request.time}, k, std::move(body.lists)});
      } else {
        histories.push_back(
            {body.weights ? Request(request) : std::move(request), k, std::move(body.lists)});
      }
      subjects.push_back(&body.subject);
    }
    return Interleaved(subjects, model_.AnswerEach(histories), run_.users()->AnswerEach(users));
  }

  // It takes the histories from the bodies, and their candidates.
  std::vector<absl::StatusOr<Scores>> ScoreEach(std::span<ScoreBody> bodies) {
    if (bodies.empty()) return {};
    std::vector<const Subject*> subjects;
    std::vector<Offer> histories;
    std::vector<absl::StatusOr<Scores>> of_users;
    for (auto& [subject, candidates] : bodies) {
      if (subject.user) {
        of_users.push_back(run_.users()->Score({*subject.user, subject.request.time}, candidates));
      } else {
        histories.push_back({std::move(subject.request), std::move(candidates)});
      }
      subjects.push_back(&subject);
    }
    return Interleaved(subjects, model_.ScoreEach(histories), std::move(of_users));
  }

  static HttpReply Ranked(const Recommendation& retrieved, const absl::StatusOr<Scores>& scores,
                          const RecommendBody& body) {
    if (!scores.ok()) return ErrorReply(scores.status());
    const LabelWeights weights = body.weights.value_or(LabelWeights());
    const absl::Status sound =
        CheckWeights(weights, scores->has_labels ? scores->columns : std::vector<std::string>());
    if (!sound.ok()) return ErrorReply(At(R"("rank_by")", sound));
    const Reranked ranked = Rerank(retrieved, *scores, weights, body.k);
    return RecommendationReply(ranked.best, ranked.scores);
  }

  LiveRun& run_;
  Model model_;
  std::span<Call> calls_;
};

void AnswerTheRest(std::span<Call> calls, const HttpReply& reply) {
  for (Call& call : calls) {
    if (!call.answered()) call.Answer(reply);
  }
}

}  // namespace

void AnswerBatch(LiveRun& run, std::span<Call> calls) {
  try {
    Batch batch(run, calls);
    batch.RecordEvents();
    batch.Recommend();
    batch.Score();
    batch.FindSimilar();
  } catch (const std::bad_alloc&) {
    AnswerTheRest(calls, BusyReply("the server is out of memory"));
  } catch (const OutOfMemory& error) {
    AnswerTheRest(calls, BusyReply(error.what()));
  } catch (const std::exception& error) {
    AnswerTheRest(calls, ErrorReply(500, error.what()));
  }
}

}  // namespace reel::internal
