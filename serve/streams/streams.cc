#include "reel/serve/streams.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"
#include "reel/serve/streams/stream_slots.h"

namespace reel {
namespace {

using internal::ForkGuard;
using internal::RequireOk;
using internal::SlotRequest;
using internal::StreamEvents;

constexpr std::string_view kOp = "StreamPool";

// Who has a slot. It belongs to the pool's mutex, and the slot to the call that has made it busy.
struct Lease {
  // That of the handle that has it open, or else 0.
  uint64_t ticket = 0;
  bool busy = false;
};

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
        if (!std::exchange(pool.leases_[entry.stream.slot_].busy, true))
          slots_.push_back(entry.stream.slot_);
      }
    }
    Claim(State& pool, const StreamRequest& one) : Claim(pool, std::span(&one, 1)) {}
    ~Claim() {
      const std::scoped_lock lock(pool_.mutex_);
      for (const int64_t slot : slots_) pool_.leases_[slot].busy = false;
      pool_.released_.notify_all();
    }
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // Each once.
    std::span<const int64_t> slots() const { return slots_; }
    StreamEvents& first() const { return pool_.streams_.events(slots_.front()); }

   private:
    State& pool_;
    ForkGuard::Call call_;
    std::vector<int64_t> slots_;
  };

  State(std::shared_ptr<const internal::Engine> engine, const StreamOptions& options)
      : streams_(std::move(engine), options), leases_(options.slots) {
    for (int64_t slot = options.slots - 1; slot >= 0; --slot) free_.push_back(slot);
  }

  internal::StreamSlots& streams() { return streams_; }
  const internal::Engine& engine() const { return *streams_.engine(); }
  ForkGuard& forks() const { return engine().contexts().forks(); }
  const FeatureSpaces& spaces() const { return engine().recommender().spaces(); }
  int64_t slots() const { return streams_.size(); }

  int64_t open_streams() {
    const ForkGuard::Call call(forks());
    const std::scoped_lock lock(mutex_);
    return slots() - std::ssize(free_);
  }

  absl::StatusOr<Stream> Open(StreamEvents events) {
    const int64_t excess = streams_.rule().Dropped(events.window());
    events.PrepareToDrop(excess, streams_.rule());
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
    leases_[stream.slot_] = {.ticket = stream.ticket_};
    streams_.Replace(stream.slot_, std::move(events));
    return stream;
  }

  void Close(Stream stream) {
    const ForkGuard::Call call(forks());
    std::unique_lock lock(mutex_);
    released_.wait(lock, [&] { return !Find(stream).busy; });
    Find(stream) = {};
    streams_.Replace(stream.slot_, {});
    free_.push_back(stream.slot_);
  }

  void Append(std::span<const StreamEvent> events) {
    // Short loops, so that their cache misses overlap.
    std::vector<int32_t> items(events.size());
    std::ranges::transform(events, items.begin(),
                           [&](const StreamEvent& event) { return streams_.IndexOf(event.item); });
    const Claim claim(*this, events);
    std::vector<StreamEvents::Mark> marks(claim.slots().size());
    std::ranges::transform(claim.slots(), marks.begin(),
                           [&](int64_t slot) { return streams_.events(slot).PrepareToAdd(); });
    try {
      for (size_t i = 0; i < events.size(); ++i) Add(events[i], items[i]);
      streams_.Settle(claim.slots());
    } catch (...) {
      for (size_t i = 0; i < marks.size(); ++i) streams_.events(claim.slots()[i]).Rewind(marks[i]);
      throw;
    }
  }

  // What `answer(places, slot requests)` gives for all `requests`, in rounds that name no stream
  // twice.
  template <typename Result, typename Answer>
  std::vector<Result> InRounds(std::span<const StreamRequest> requests, const Answer& answer) {
    const Claim claim(*this, requests);
    const auto slot_of = [](const StreamRequest& request) { return request.stream.slot_; };
    std::vector<Result> results(requests.size());
    for (const std::vector<size_t>& round : internal::DistinctRounds(requests, slot_of)) {
      std::vector<SlotRequest> own(round.size());
      std::ranges::transform(round, own.begin(), [&](size_t i) { return InSlot(requests[i]); });
      for (size_t i = 0; Result & result : answer(round, own))
        results[round[i++]] = std::move(result);
    }
    return results;
  }

  static SlotRequest InSlot(const StreamRequest& request) {
    return {request.stream.slot_, request.time};
  }

 private:
  // Under the mutex.
  Lease& Find(Stream stream) {
    Require(stream.pool_ == this && stream.slot_ < slots(), kOp,
            "the stream was not opened by this pool");
    Require(leases_[stream.slot_].ticket == stream.ticket_, kOp, "the stream has been closed");
    return leases_[stream.slot_];
  }

  // Returns, under the mutex, once none of the streams is busy. Meanwhile it holds those that it
  // can get, or a large batch might never find them all free. The order rules out a deadlock.
  void AwaitAll(std::vector<Stream> streams, std::unique_lock<std::mutex>& lock) {
    std::ranges::sort(streams, {}, &Stream::slot_);
    streams.erase(std::ranges::unique(streams).begin(), streams.end());
    for (const Stream stream : streams) Find(stream);
    size_t held = 0;
    const absl::Cleanup release = [&] {
      for (const Stream stream : std::span(streams).first(held)) leases_[stream.slot_].busy = false;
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
    const int64_t slot = event.stream.slot_;
    RequireOk(internal::CheckSeconds(event.time, engine().recommender()));
    const std::optional<int64_t> last = streams_.events(slot).time();
    if (event.time && last) RequireOk(internal::CheckInOrder(*last, *event.time));
    std::vector<Term> details;
    if (event.details != nullptr && !event.details->empty())
      details = RequireOk(spaces().events.Parse(*event.details));
    streams_.Add(slot, event.item, item, event.time, details);
  }

  internal::StreamSlots streams_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::vector<Lease> leases_;
  std::vector<int64_t> free_;
  // From the clock, so that they follow those of any pool that had this address before.
  uint64_t tickets_ = std::chrono::steady_clock::now().time_since_epoch().count();
};

void StreamPool::DeleteIfUsable::operator()(State* state) const {
  if (!state->forks().usable()) return;
  // Freeing the caches takes an allocator's lock, and may drop the model's last other owner.
  const std::shared_ptr<const internal::Engine> engine = state->streams().engine();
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
  state().streams().Replace(stream.slot_, StreamEvents(claim.first().window().user));
}

void StreamPool::Append(Stream stream, std::string_view item, std::optional<int64_t> time,
                        const Cells& details) {
  const StreamEvent event = {stream, item, time, &details};
  AppendEach({&event, 1});
}

void StreamPool::AppendEach(std::span<const StreamEvent> events) { state().Append(events); }

Recommendation StreamPool::Answer(const StreamRequest& request, int64_t k,
                                  const Shortlist& among) const {
  const State::Claim claim(state(), request);
  return std::move(state().streams().Recommend(std::array{State::InSlot(request)}, k, among)[0]);
}

std::vector<Recommendation> StreamPool::RecommendEach(std::span<const StreamRequest> requests,
                                                      int64_t k, const Shortlist& among) const {
  return state().InRounds<Recommendation>(requests, [&](const auto& /*places*/, const auto& own) {
    return state().streams().Recommend(own, k, among);
  });
}

internal::Answers StreamPool::AnswerEach(std::span<const StreamQuestion> questions) const {
  std::vector<StreamRequest> requests(questions.size());
  std::ranges::transform(questions, requests.begin(), &StreamQuestion::request);
  const auto answer = [&](std::span<const size_t> places, std::span<const SlotRequest> own) {
    std::vector<internal::SlotQuestion> round;
    for (const size_t place : places)
      round.push_back({own[round.size()], questions[place].k, &questions[place].lists});
    return state().streams().AnswerEach(round);
  };
  return state().InRounds<absl::StatusOr<Recommendation>>(requests, answer);
}

absl::StatusOr<Vector> StreamPool::UserVector(const StreamRequest& request) const {
  const State::Claim claim(state(), request);
  return state().streams().UserVector(State::InSlot(request));
}

Scores StreamPool::Score(const StreamRequest& request,
                         const std::vector<std::string>& candidates) const {
  const std::vector<int32_t> items = state().engine().IndicesOf(candidates);
  const State::Claim claim(state(), request);
  return RequireOk(state().streams().Score(State::InSlot(request), items));
}

std::string StreamPool::Save(Stream stream) const {
  return State::Claim(state(), {stream}).first().Save(state().engine().items());
}

absl::StatusOr<Stream> StreamPool::Restore(std::string_view saved) {
  REEL_ASSIGN_OR_RETURN(StreamEvents events, StreamEvents::Restore(saved, state().engine().items(),
                                                                   state().streams().rule()));
  return state().Open(std::move(events));
}

int64_t StreamPool::WindowOf(Stream stream) const {
  return State::Claim(state(), {stream}).first().window().size();
}

int64_t StreamPool::slots() const { return state().slots(); }
int64_t StreamPool::open_streams() const { return state().open_streams(); }
bool StreamPool::incremental() const { return state().streams().incremental(); }

}  // namespace reel
