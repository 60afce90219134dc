#include "reel/serve/user_streams.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "reel/core/internal/status.h"
#include "reel/serve/checks.h"
#include "reel/serve/streams/seats.h"

namespace reel {
namespace {

using internal::Seats;
using internal::SlotRequest;
using internal::StreamSlots;

// By what one slot takes, with a page for its events.
int64_t DefaultSlots(const internal::Engine& engine) {
  return engine.contexts().Run([&] {
    int64_t bytes = 4096;
    for (const auto& cache :
         engine.recommender().NewCaches(1).value_or(std::vector<BranchCache>())) {
      for (const Tensor& tensor : cache) bytes += tensor.bytes();
    }
    const int64_t budget = int64_t{1} << (CurrentDevice().is_cuda() ? 31 : 28);
    return std::max<int64_t>(budget / bytes, 1);
  });
}

// Those of its details, if nothing is wrong with it.
absl::StatusOr<std::vector<Term>> TermsOfSound(const UserEvent& event, const Model& model) {
  for (const auto& [noun, id] : {std::pair("user", event.user), {"item", event.item}}) {
    if (id.empty() || id.size() > UserStreams::kLongestId)
      return internal::BadInput("the id of the ", noun, " must have from 1 to ",
                                UserStreams::kLongestId, " bytes, and has ", id.size());
  }
  REEL_RETURN_IF_ERROR(CheckUnixSeconds(event.time.value_or(0)));
  return model.features().events.Parse(event.details);
}

}  // namespace

class UserStreams::State {
 public:
  State(const Model& model, UserStreamOptions options)
      : options_(std::move(options)),
        histories_(options_.past,
                   {.bytes = options_.max_event_bytes, .bytes_of_one = kMostBytesOfOne},
                   [this](std::string_view user) { seats_->Invalidate(user); }) {
    Require(options_.max_event_bytes >= 0, "UserStreams", "max_event_bytes cannot be negative");
    MoveTo(model);
  }

  void MoveTo(const Model& model) {
    const StreamOptions streams = {
        .slots = options_.slots ? *options_.slots : DefaultSlots(*model.engine()),
        .slide = options_.slide,
        .graph = options_.graph};
    auto seats =
        std::make_shared<Seats>(model.engine(), streams, options_.past, options_.collapse_repeats);
    const std::scoped_lock lock(mutex_);
    seats_.swap(seats);
    released_.notify_all();
  }

  Model model() {
    const std::scoped_lock lock(mutex_);
    return Model(seats_->slots().engine());
  }

  void Append(std::string_view user, const internal::RawEvent& event) {
    const std::scoped_lock lock(mutex_);
    histories_.Add(user, event);
  }

  int64_t LastTime(std::string_view user) {
    const std::scoped_lock lock(mutex_);
    return histories_.LastTime(user);
  }

  UserStreamCounts counts() {
    const std::scoped_lock lock(mutex_);
    return {.users = histories_.users(),
            .event_bytes = histories_.bytes(),
            .forgotten_users = histories_.forgotten(),
            .slots = seats_->slots().size(),
            .cached_users = seats_->seated_users()};
  }

  // Calls `work(streams, slots)` with slots that have settled, and that it has to itself. They are
  // those of the first of the `users`, who are distinct, and of as many more as the model has room
  // for.
  template <typename Work>
  auto WithSlots(std::span<const std::string_view> users, const Work& work) {
    std::unique_lock lock(mutex_);
    const auto some = [&] {
      return users.first(std::min(std::ssize(users), seats_->slots().size()));
    };
    released_.wait(lock, [&] { return seats_->CanTake(some()); });
    const std::shared_ptr<Seats> seats = seats_;
    const std::vector<int64_t> slots = seats->Take(some());
    bool settled = false;
    const absl::Cleanup release = [&] {
      if (!lock.owns_lock()) lock.lock();
      for (const int64_t slot : slots) seats->Release(slot, settled);
      released_.notify_all();
      lock.unlock();
    };
    for (const int64_t slot : slots) seats->Feed(slot, histories_);
    lock.unlock();
    seats->slots().Settle(slots);
    settled = true;
    return work(seats->slots(), slots);
  }

  // The same for one user, with `work(streams, request)`.
  template <typename Work>
  auto WithSlot(const UserRequest& request, const Work& work) {
    return WithSlots(std::array{PlainSpelling(request.user)},
                     [&](StreamSlots& streams, std::span<const int64_t> slots) {
                       return work(streams, SlotRequest{slots[0], request.time});
                     });
  }

 private:
  UserStreamOptions options_;
  std::mutex mutex_;
  std::condition_variable released_;
  internal::UserHistories histories_;
  std::shared_ptr<Seats> seats_;
};

UserStreams::UserStreams(const Model& model, UserStreamOptions options)
    : state_(std::make_unique<State>(model, std::move(options))) {}
UserStreams::~UserStreams() = default;

absl::Status UserStreams::Check(const UserEvent& event) const {
  return TermsOfSound(event, model()).status();
}

absl::Status UserStreams::Append(const UserEvent& event) {
  REEL_ASSIGN_OR_RETURN(const std::vector<Term> terms, TermsOfSound(event, model()));
  state_->Append(PlainSpelling(event.user),
                 {.item = event.item,
                  .time = event.time.value_or(internal::RawEvent::kTimeless),
                  .details = terms,
                  .only_seen = event.only_seen});
  return absl::OkStatus();
}

std::optional<int64_t> UserStreams::LastTime(std::string_view user) const {
  return internal::RawEvent{.time = state_->LastTime(PlainSpelling(user))}.known_time();
}

Recommendation UserStreams::Recommend(std::string user, int64_t k) const {
  const UserQuestion question = {{std::move(user)}, k};
  return internal::RequireOk(std::move(AnswerEach({&question, 1}).front()));
}

internal::Answers UserStreams::AnswerEach(std::span<const UserQuestion> questions) const {
  const auto user_of = [](const UserQuestion& one) { return PlainSpelling(one.request.user); };
  internal::Answers answers(questions.size());
  for (const std::vector<size_t>& round : internal::DistinctRounds(questions, user_of)) {
    std::vector<std::string_view> users(round.size());
    std::ranges::transform(round, users.begin(),
                           [&](size_t place) { return user_of(questions[place]); });
    size_t done = 0;
    const auto answer = [&](StreamSlots& streams, std::span<const int64_t> slots) {
      std::vector<internal::SlotQuestion> own;
      for (const int64_t slot : slots) {
        const auto& [request, k, lists] = questions[round[done + own.size()]];
        own.push_back({{slot, request.time}, k, &lists});
      }
      for (auto& one : streams.AnswerEach(own)) answers[round[done++]] = std::move(one);
    };
    while (done < round.size()) state_->WithSlots(std::span(users).subspan(done), answer);
  }
  return answers;
}

absl::StatusOr<Scores> UserStreams::Score(const UserRequest& request,
                                          const std::vector<std::string>& candidates) const {
  return state_->WithSlot(request, [&](StreamSlots& streams, const SlotRequest& own) {
    return streams.Score(own, streams.engine()->IndicesOf(candidates));
  });
}

absl::StatusOr<Vector> UserStreams::UserVector(const UserRequest& request) const {
  return state_->WithSlot(request, std::mem_fn(&StreamSlots::UserVector));
}

void UserStreams::MoveTo(const Model& model) { state_->MoveTo(model); }
Model UserStreams::model() const { return state_->model(); }
UserStreamCounts UserStreams::counts() const { return state_->counts(); }

}  // namespace reel
