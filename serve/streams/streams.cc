#include "reel/serve/streams.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <iterator>
#include <limits>
#include <mutex>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_set.h>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"
#include "reel/serve/engine.h"
#include "reel/serve/streams/stream_caches.h"
#include "reel/serve/streams/stream_events.h"

namespace reel {
namespace {

using internal::ForkGuard;
using internal::StreamEvents;
using internal::Stretch;

constexpr std::string_view kOp = "StreamPool";

// Threads that use different slots share no cache line, and a usual event reads only the first two.
struct alignas(128) Slot {
  // These two belong to the pool's mutex, and the rest to the call that has made the slot busy.
  // The ticket is that of the handle that has it open, or else 0.
  uint64_t ticket = 0;
  bool busy = false;

  // How many events of the window are in the device's caches.
  int64_t cached = 0;
  StreamEvents events;
};

// The longest start of `requests` that names no stream twice.
template <typename SlotOf>
std::span<const StreamRequest> DistinctStart(std::span<const StreamRequest> requests,
                                             const SlotOf& slot_of) {
  absl::flat_hash_set<int64_t> named;
  size_t count = 0;
  while (count < requests.size() && named.insert(slot_of(requests[count])).second) ++count;
  return requests.first(count);
}

}  // namespace

class StreamPool::State {
 public:
  // Has the streams that some events or requests name to itself, until the end of the scope.
  class Claim {
   public:
    template <typename Entry>
    Claim(State& pool, std::span<const Entry> entries) : pool_(pool), call_(pool.forks()) {
      slots_.reserve(entries.size());
      std::unique_lock lock(pool.mutex_);
      if (std::ranges::any_of(entries,
                              [&](const Entry& entry) { return pool.Find(entry.stream).busy; })) {
        std::vector<Stream> streams(entries.size());
        std::ranges::transform(entries, streams.begin(), &Entry::stream);
        pool.AwaitAll(std::move(streams), lock);
      }
      for (const Entry& entry : entries) {
        if (!std::exchange(pool.slots_[entry.stream.slot_].busy, true))
          slots_.push_back(entry.stream.slot_);
      }
    }
    Claim(State& pool, const StreamRequest& one) : Claim(pool, std::span(&one, 1)) {}
    ~Claim() {
      const std::scoped_lock lock(pool_.mutex_);
      for (const int64_t slot : slots_) pool_.slots_[slot].busy = false;
      pool_.released_.notify_all();
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // Each once.
    std::span<const int64_t> slots() const { return slots_; }
    Slot& first() const { return pool_.slots_[slots_.front()]; }

   private:
    State& pool_;
    ForkGuard::Call call_;
    std::vector<int64_t> slots_;
  };

  State(std::shared_ptr<const internal::Engine> engine, const StreamOptions& options)
      : engine_(std::move(engine)),
        rule_{.max_len = config().max_len,
              .pace = config().pace(),
              .keeps_habits = config().has_repeats()},
        indices_(engine_->Indices()) {
    Require(options.slots > 0 && options.slots <= std::numeric_limits<int32_t>::max(), kOp,
            "cannot have ", options.slots, " slots");
    Require(!options.slide || (*options.slide >= 1 && *options.slide <= rule_.max_len), kOp,
            "slide must be from 1 to the model's max_len of ", rule_.max_len, ", got ",
            options.slide.value_or(0));
    engine_->contexts().Run([&] {
      const Recommender& model = engine_->recommender();
      if (auto caches = model.NewCaches(options.slots))
        caches_.emplace(model, *std::move(caches), options.slots, options.graph);
    });
    rule_.slide = options.slide.value_or(caches_ ? std::max<int64_t>(rule_.max_len / 4, 1) : 1);
    slots_.resize(options.slots);
    for (int64_t slot = options.slots - 1; slot >= 0; --slot) free_.push_back(slot);
  }

  const std::shared_ptr<const internal::Engine>& engine() const { return engine_; }
  ForkGuard& forks() const { return engine_->contexts().forks(); }
  const Vocabulary& items() const { return engine_->items(); }
  const ModelConfig& config() const { return engine_->recommender().config(); }
  const FeatureSpaces& spaces() const { return engine_->recommender().spaces(); }
  const internal::WindowRule& rule() const { return rule_; }
  bool incremental() const { return caches_.has_value(); }
  int64_t slots() const { return std::ssize(slots_); }

  int64_t open_streams() {
    const ForkGuard::Call call(forks());
    const std::scoped_lock lock(mutex_);
    return slots() - std::ssize(free_);
  }

  absl::StatusOr<Stream> Open(StreamEvents events) {
    const int64_t excess = rule_.Dropped(events.window());
    events.PrepareToDrop(excess, rule_);
    events.Drop(excess);
    const ForkGuard::Call call(forks());
    const std::scoped_lock lock(mutex_);
    if (free_.empty()) {
      return absl::ResourceExhaustedError(internal::Text(
          "all ", slots(),
          " slots of the stream pool are taken; close a stream, or make a pool with more"));
    }
    Stream stream;
    stream.pool_ = this;
    stream.slot_ = free_.back();
    stream.ticket_ = ++tickets_;
    free_.pop_back();
    slots_[stream.slot_] = {.ticket = stream.ticket_, .events = std::move(events)};
    return stream;
  }

  void Close(Stream stream) {
    const ForkGuard::Call call(forks());
    std::unique_lock lock(mutex_);
    released_.wait(lock, [&] { return !Find(stream).busy; });
    Find(stream) = {};
    free_.push_back(stream.slot_);
  }

  void Append(std::span<const StreamEvent> events) {
    // Short loops, so that their cache misses overlap.
    std::vector<int32_t> items(events.size());
    std::ranges::transform(events, items.begin(), [&](const StreamEvent& event) {
      return engine_->IndexOf(event.item, indices_);
    });
    const Claim claim(*this, events);
    std::vector<StreamEvents::Mark> marks(claim.slots().size());
    std::ranges::transform(claim.slots(), marks.begin(),
                           [&](int64_t slot) { return slots_[slot].events.PrepareToAdd(); });
    try {
      for (size_t i = 0; i < events.size(); ++i) Add(events[i], items[i]);
      for (const int64_t slot : claim.slots())
        slots_[slot].events.PrepareToDrop(Excess(slot), rule_);
      CatchUp(claim.slots());
    } catch (...) {
      for (size_t i = 0; i < marks.size(); ++i) slots_[claim.slots()[i]].events.Rewind(marks[i]);
      throw;
    }
    for (const int64_t slot : claim.slots()) slots_[slot].events.Drop(Excess(slot));
  }

  // `requests` names no stream twice.
  std::vector<Recommendation> Recommend(std::span<const StreamRequest> requests, int64_t k,
                                        const Shortlist& among) {
    const Claim claim(*this, requests);
    CatchUp(claim.slots());
    std::vector<History> windows(requests.size());
    std::ranges::transform(requests, windows.begin(), std::bind_front(&State::WindowFor, this));
    const internal::QueriesOf cached = [&](std::span<const size_t> users) {
      std::vector<int64_t> slots;
      std::vector<History> chosen;
      for (const size_t user : users) {
        slots.push_back(claim.slots()[user]);
        chosen.push_back(windows[user]);
      }
      return caches_->QueriesAfter(slots, chosen);
    };
    std::vector<Recommendation> answers =
        engine_->Recommend(windows, k, among, caches_ ? cached : nullptr);
    for (size_t i = 0; i < answers.size(); ++i)
      answers[i].unknown_events = slots_[claim.slots()[i]].events.unknown_events();
    return answers;
  }

  Scores Score(const StreamRequest& request, std::span<const int32_t> candidates) {
    const Claim claim(*this, request);
    CatchUp(claim.slots());
    const std::array window = {WindowFor(request)};
    internal::QueriesOf queries;
    internal::ChancesOf chances;
    if (caches_)
      queries = [&](std::span<const size_t>) {
        return caches_->QueriesAfter(claim.slots(), window);
      };
    if (caches_ && caches_->CanPredict(window[0]))
      chances = [&] { return caches_->Predict(claim.slots()[0], window[0], candidates); };
    Scores scores = std::move(engine_->Score(window, {&candidates, 1}, queries, chances).front());
    scores.unknown_events = claim.first().events.unknown_events();
    return scores;
  }

 private:
  // Of a stream that has been claimed.
  History WindowFor(const StreamRequest& request) const {
    const StreamEvents& events = slots_[request.stream.slot_].events;
    History window = events.window();
    Require(!request.time || events.time() || window.size() == 0, kOp,
            "the time of a request needs those of the events");
    internal::RequireSeconds(request.time, engine_->recommender());
    window.request_time = std::max(window.request_time, request.time);
    return window;
  }

  // Under the mutex.
  Slot& Find(Stream stream) {
    Require(stream.pool_ == this && stream.slot_ < slots(), kOp,
            "the stream was not opened by this pool");
    Require(slots_[stream.slot_].ticket == stream.ticket_, kOp, "the stream has been closed");
    return slots_[stream.slot_];
  }

  // Returns, under the mutex, once none of the streams is busy. Meanwhile it holds those that it
  // can get, or a large batch might never find them all free. The order rules out a deadlock.
  void AwaitAll(std::vector<Stream> streams, std::unique_lock<std::mutex>& lock) {
    std::ranges::sort(streams, {}, &Stream::slot_);
    streams.erase(std::ranges::unique(streams).begin(), streams.end());
    for (const Stream stream : streams) Find(stream);
    size_t held = 0;
    const absl::Cleanup release = [&] {
      for (const Stream stream : std::span(streams).first(held)) slots_[stream.slot_].busy = false;
      released_.notify_all();
    };
    for (const Stream stream : streams) {
      released_.wait(lock, [&] { return !Find(stream).busy; });
      Find(stream).busy = true;
      ++held;
    }
  }

  // `item` is the event's index, or -1.
  void Add(const StreamEvent& event, int32_t item) {
    Slot& slot = slots_[event.stream.slot_];
    internal::RequireSeconds(event.time, engine_->recommender());
    const std::optional<int64_t> last = slot.events.time();
    if (event.time && last) internal::RequireInOrder(*last, *event.time);
    // The first time dates the events before it too, which were encoded at 0.
    if (event.time && !last) slot.cached = 0;
    std::vector<Term> details;
    if (event.details != nullptr && !event.details->empty())
      details = internal::RequireTerms(spaces().events, *event.details);
    slot.events.Add(event.item, item, event.time, details);
  }

  // How many of a slot's events the rule drops.
  int64_t Excess(int64_t slot) const { return rule_.Dropped(slots_[slot].events.window()); }

  // Brings the caches up to the windows that are left once the rule has dropped its events.
  void CatchUp(std::span<const int64_t> slots) {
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

  std::shared_ptr<const internal::Engine> engine_;
  internal::WindowRule rule_;
  const internal::ItemIndices& indices_;
  std::optional<internal::StreamCaches> caches_;

  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<Slot> slots_;
  std::vector<int64_t> free_;
  // From the clock, so that they follow those of any pool that had this address before.
  uint64_t tickets_ = std::chrono::steady_clock::now().time_since_epoch().count();
};

void StreamPool::DeleteIfUsable::operator()(State* state) const {
  if (!state->forks().usable()) return;
  // Freeing the caches takes an allocator's lock, and may drop the model's last other owner.
  const std::shared_ptr<const internal::Engine> engine = state->engine();
  const ForkGuard::Call call(state->forks());
  delete state;
}

StreamPool::StreamPool(const Model& model, const StreamOptions& options)
    : state_(new State(model.engine(), options)) {}
StreamPool::StreamPool(StreamPool&& other) noexcept = default;
StreamPool& StreamPool::operator=(StreamPool&& other) noexcept = default;
StreamPool::~StreamPool() = default;

StreamPool::State& StreamPool::state() const {
  Require(state_ != nullptr, kOp, "it has been moved from");
  return *state_;
}

absl::StatusOr<Stream> StreamPool::Open(const Cells& user) {
  REEL_ASSIGN_OR_RETURN(const std::vector<Term> terms, state().spaces().users.Parse(user));
  return state().Open(StreamEvents(terms));
}
void StreamPool::Close(Stream stream) { state().Close(stream); }

void StreamPool::Reset(Stream stream) {
  const State::Claim claim(state(), {stream});
  claim.first().events = StreamEvents(claim.first().events.window().user);
  claim.first().cached = 0;
}

void StreamPool::Append(Stream stream, std::string_view item, std::optional<int64_t> time,
                        const Cells& details) {
  const StreamEvent event = {stream, item, time, &details};
  AppendEach({&event, 1});
}

void StreamPool::AppendEach(std::span<const StreamEvent> events) { state().Append(events); }

Recommendation StreamPool::Answer(const StreamRequest& request, int64_t k,
                                  const Shortlist& among) const {
  return std::move(state().Recommend({&request, 1}, k, among).front());
}

std::vector<Recommendation> StreamPool::RecommendEach(std::span<const StreamRequest> requests,
                                                      int64_t k, const Shortlist& among) const {
  std::vector<Recommendation> answers;
  while (answers.size() < requests.size()) {
    const std::span round =
        DistinctStart(requests.subspan(answers.size()),
                      [](const StreamRequest& request) { return request.stream.slot_; });
    std::ranges::move(state().Recommend(round, k, among), std::back_inserter(answers));
  }
  return answers;
}

Scores StreamPool::Score(const StreamRequest& request,
                         const std::vector<std::string>& candidates) const {
  return state().Score(request, state().engine()->IndicesOf(candidates));
}

std::string StreamPool::Save(Stream stream) const {
  return State::Claim(state(), {stream}).first().events.Save(state().items());
}

absl::StatusOr<Stream> StreamPool::Restore(std::string_view saved) {
  REEL_ASSIGN_OR_RETURN(StreamEvents events,
                        StreamEvents::Restore(saved, state().items(), state().rule()));
  return state().Open(std::move(events));
}

int64_t StreamPool::WindowOf(Stream stream) const {
  return State::Claim(state(), {stream}).first().events.window().size();
}

int64_t StreamPool::slots() const { return state().slots(); }
int64_t StreamPool::open_streams() const { return state().open_streams(); }
bool StreamPool::incremental() const { return state().incremental(); }

}  // namespace reel
