#include "reel/serve/streams/stream_slots.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"

namespace reel::internal {
namespace {

std::vector<int64_t> SlotsOf(std::span<const SlotRequest> requests) {
  std::vector<int64_t> slots(requests.size());
  std::ranges::transform(requests, slots.begin(), &SlotRequest::slot);
  return slots;
}

}  // namespace

StreamSlots::StreamSlots(std::shared_ptr<const Engine> engine, const StreamOptions& options)
    : engine_(std::move(engine)), indices_(engine_->Indices()) {
  constexpr std::string_view kOp = "StreamPool";
  const Recommender& model = engine_->recommender();
  const int64_t max_len = model.config().max_len;
  Require(options.slots > 0 && options.slots <= std::numeric_limits<int32_t>::max(), kOp,
          "cannot have ", options.slots, " slots");
  Require(!options.slide || (*options.slide >= 1 && *options.slide <= max_len), kOp,
          "slide must be from 1 to the model's max_len of ", max_len, ", got ",
          options.slide.value_or(0));
  engine_->contexts().Run([&] {
    if (auto caches = model.NewCaches(options.slots))
      caches_.emplace(model, *std::move(caches), options.slots, options.graph);
  });
  rule_ = {.max_len = max_len,
           .slide = options.slide.value_or(caches_ ? std::max<int64_t>(max_len / 4, 1) : 1),
           .pace = model.config().pace(),
           .keeps_habits = model.config().has_repeats()};
  slots_.resize(options.slots);
}

void StreamSlots::Settle(std::span<const int64_t> slots) {
  for (const int64_t slot : slots) events(slot).PrepareToDrop(Excess(slot), rule_);
  CatchUp(slots);
  for (const int64_t slot : slots) events(slot).Drop(Excess(slot));
}

std::vector<Recommendation> StreamSlots::Recommend(std::span<const SlotRequest> requests, int64_t k,
                                                   const Shortlist& among) {
  CatchUp(SlotsOf(requests));
  std::vector<History> windows(requests.size());
  std::ranges::transform(requests, windows.begin(),
                         [&](const SlotRequest& request) { return RequireOk(WindowFor(request)); });
  std::vector<Recommendation> answers =
      engine_->Recommend(windows, k, among, CachedQueries(requests, windows));
  for (size_t i = 0; i < answers.size(); ++i)
    answers[i].unknown_events = events(requests[i].slot).unknown_events();
  return answers;
}

Answers StreamSlots::AnswerEach(std::span<const SlotQuestion> questions) {
  std::vector<SlotRequest> requests(questions.size());
  std::ranges::transform(questions, requests.begin(), &SlotQuestion::request);
  CatchUp(SlotsOf(requests));
  std::vector<IndexedQuestion> indexed;
  std::vector<History> windows;
  for (const auto& [request, k, lists] : questions) {
    indexed.push_back({WindowFor(request), k, lists});
    windows.push_back(indexed.back().history.value_or(History()));
  }
  Answers answers = engine_->AnswerEach(indexed, CachedQueries(requests, windows));
  for (size_t i = 0; i < answers.size(); ++i) {
    if (answers[i].ok()) answers[i]->unknown_events = events(requests[i].slot).unknown_events();
  }
  return answers;
}

absl::StatusOr<Scores> StreamSlots::Score(const SlotRequest& request,
                                          std::span<const int32_t> candidates) {
  CatchUp({&request.slot, 1});
  REEL_ASSIGN_OR_RETURN(const History window, WindowFor(request));
  ChancesOf chances;
  if (caches_ && caches_->CanPredict(window))
    chances = [&] { return caches_->Predict(request.slot, window, candidates); };
  const QueriesOf queries = CachedQueries({&request, 1}, {&window, 1});
  Scores scores = std::move(engine_->Score({&window, 1}, {&candidates, 1}, queries, chances)[0]);
  scores.unknown_events = events(request.slot).unknown_events();
  return scores;
}

absl::StatusOr<Vector> StreamSlots::UserVector(const SlotRequest& request) {
  CatchUp({&request.slot, 1});
  REEL_ASSIGN_OR_RETURN(const History window, WindowFor(request));
  return engine_->UserVector(window, CachedQueries({&request, 1}, {&window, 1}));
}

absl::StatusOr<History> StreamSlots::WindowFor(const SlotRequest& request) const {
  const StreamEvents& own = slots_[request.slot].events;
  History window = own.window();
  if (request.time && !own.time() && window.size() > 0)
    return BadInput("the time of a request needs those of the events");
  REEL_RETURN_IF_ERROR(CheckSeconds(request.time, engine_->recommender()));
  window.request_time = std::max(window.request_time, request.time);
  return window;
}

QueriesOf StreamSlots::CachedQueries(std::span<const SlotRequest> requests,
                                     std::span<const History> windows) const {
  if (!caches_) return {};
  return [&caches = *caches_, requests, windows](std::span<const size_t> users) {
    std::vector<int64_t> slots;
    std::vector<History> chosen;
    for (const size_t user : users) {
      slots.push_back(requests[user].slot);
      chosen.push_back(windows[user]);
    }
    return caches.QueriesAfter(slots, chosen);
  };
}

void StreamSlots::CatchUp(std::span<const int64_t> slots) {
  if (!caches_) return;
  std::vector<Stretch> stretches;
  stretches.reserve(slots.size());
  for (const int64_t index : slots) {
    Slot& slot = slots_[index];
    const History all = slot.events.window();
    const int64_t dropped = Excess(index);
    const int64_t begin = dropped > 0 ? 0 : slot.cached;
    const History left = all.Slice(dropped, all.size() - dropped);
    const int64_t end = caches_->Cacheable(left);
    if (begin < end) stretches.push_back({index, left, begin, end});
    // Should this fail, there is no telling what the caches hold.
    if (begin < end || dropped > 0) slot.cached = 0;
  }
  if (stretches.empty()) return;
  engine_->contexts().Run([&] { caches_->Commit(stretches); });
  for (const Stretch& stretch : stretches) slots_[stretch.slot].cached = stretch.end;
}

}  // namespace reel::internal
