#include "reel/recommend/live_run.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <mutex>
#include <tuple>
#include <utility>

#include <sys/stat.h>

#include "reel/core/internal/status.h"
#include "reel/data/read/single_row.h"
#include "reel/recommend/journal.h"
#include "reel/recommend/opened_run.h"

namespace reel {
namespace {

using Clock = std::chrono::steady_clock;

// After a load has failed for want of memory or the like, and not for what is in the file.
constexpr auto kRetryAfter = std::chrono::seconds(5);

// It changes whenever the file is replaced, written or made readable. A missing file has zeros.
auto StampOf(const std::filesystem::path& path) {
  struct stat file = {};
  stat(path.c_str(), &file);
  return std::tuple(file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
                    file.st_ctim.tv_nsec);
}

// One answer shows that its scores are finite, and spares the first request some setting up.
absl::Status TryOut(const Model& model) {
  const Question question = {{.history = {std::string(model.items()[0])}}};
  return model.AnswerEach({&question, 1}).front().status();
}

// The journal is read anyway, and its events would count twice.
std::vector<std::string> WithoutJournal(const LiveOptions& live) {
  std::vector<std::string> files = LogSource{live.logs}.Files().value_or(live.logs);
  const auto is_journal = [&](const std::string& file) {
    std::error_code error;
    return std::filesystem::equivalent(file, live.journal, error);
  };
  return std::erase_if(files, is_journal) > 0 ? files : live.logs;
}

// Such that training can read the journal beside the model's own log, or beside `past`.
LogColumns JournalColumns(const LogSource& source, const Log& past) {
  const LogColumns named = NamedColumns(source);
  const LogRules* rules = source.rules.get();
  const bool had_times = rules == nullptr || rules->layout.empty() ||
                         (!rules->keys.columns.time.empty() && rules->keys.columns.time != "none");
  LogColumns columns = {.user = named.user.empty() ? "user" : named.user,
                        .item = named.item.empty() ? "item" : named.item};
  if (past.events() > 0 ? past.has_times() : had_times)
    columns.time = named.time.empty() ? "timestamp" : named.time;
  return columns;
}

}  // namespace

struct LiveRun::State {
  // As the model's log would have it, or nothing if that leaves no trace of it. It views `event`.
  absl::StatusOr<std::optional<UserEvent>> Read(const PostedEvent& event) const {
    REEL_ASSIGN_OR_RETURN(SingleRow row, ReadSingleRow(source, event.details));
    UserEvent own = {.user = event.user,
                     .item = event.item,
                     .time = event.time,
                     .details = std::move(row.features),
                     .only_seen = row.use == RowUse::kSeen};
    REEL_RETURN_IF_ERROR(users->Check(own));
    return row.use == RowUse::kNothing ? std::nullopt : std::optional(std::move(own));
  }

  absl::Status OpenJournal(const std::filesystem::path& path, const Log& past) {
    int64_t unread = 0;
    absl::Status first_fault;
    const auto replay = [&](const PostedEvent& event) {
      const absl::StatusOr<std::optional<UserEvent>> own = Read(event);
      const absl::Status added = own.ok() && *own ? users->Append(**own) : own.status();
      unread += added.ok() ? 0 : 1;
      first_fault.Update(added);
    };
    REEL_ASSIGN_OR_RETURN(journal,
                          internal::Journal::Open(path, JournalColumns(source, past), replay));
    if (unread > 0)
      options.Warn(internal::Text(path.string(), ": this model cannot read ", unread,
                                  " events: ", first_fault.message()));
    NoteJournal(journal->status());
    return absl::OkStatus();
  }

  void NoteJournal(const absl::Status& status) {
    const std::scoped_lock lock(health_mutex);
    if (!status.ok() && health.journal.ok())
      options.Warn(internal::Text(status.message(), "; events are refused meanwhile"));
    health.journal = status;
  }

  absl::Status LoadModel() {
    try {
      REEL_ASSIGN_OR_RETURN(const auto run, internal::OpenedRun::OpenToServe({}, options));
      REEL_RETURN_IF_ERROR(TryOut(run.model));
      users->MoveTo(run.model);
      const std::scoped_lock lock(record_mutex);
      source = run.config.data;
      return absl::OkStatus();
    } catch (const std::exception& error) {
      retry_at = Clock::now() + kRetryAfter;
      return absl::UnavailableError(error.what());
    }
  }

  RecommendOptions options;
  std::unique_ptr<UserStreams> users;

  std::filesystem::path model_file;
  decltype(StampOf("")) stamp;
  Clock::time_point retry_at = Clock::time_point::max();

  // It keeps the journal and the histories in the same order.
  std::mutex record_mutex;
  LogSource source;
  std::unique_ptr<internal::Journal> journal;
  bool has_forgotten = false;

  std::mutex health_mutex;
  LiveHealth health;
};

absl::StatusOr<std::unique_ptr<LiveRun>> LiveRun::Open(const LiveOptions& given,
                                                       const RecommendOptions& options) {
  auto state = std::make_unique<State>();
  state->options = options;
  state->model_file = ModelPathOf(options.run);
  state->stamp = StampOf(state->model_file);
  LiveOptions live = given;
  if (live.journal.empty()) live.journal = state->model_file.parent_path() / kJournalFile;

  REEL_ASSIGN_OR_RETURN(const auto run,
                        internal::OpenedRun::OpenToServe(WithoutJournal(live), options));
  REEL_RETURN_IF_ERROR(TryOut(run.model));
  REEL_ASSIGN_OR_RETURN(const Log past, run.ReadInOwnItems(options));
  state->source = run.config.data;
  state->users = std::make_unique<UserStreams>(
      run.model,
      UserStreamOptions{.slots = live.slots,
                        .max_event_bytes = live.max_event_bytes,
                        .past = past,
                        .collapse_repeats = state->source.filter.thinning.collapse_repeats});
  state->health = {.models = 1, .loaded_at = std::time(nullptr)};
  REEL_RETURN_IF_ERROR(state->OpenJournal(live.journal, past));
  if (options.on_start) options.on_start(run.config.device, std::nullopt, {});
  return std::unique_ptr<LiveRun>(new LiveRun(std::move(state)));
}

LiveRun::LiveRun(std::unique_ptr<State> state) : state_(std::move(state)) {}
LiveRun::~LiveRun() = default;

const UserStreams& LiveRun::users() const { return *state_->users; }

LiveHealth LiveRun::health() const {
  const std::scoped_lock lock(state_->health_mutex);
  return state_->health;
}

absl::Status LiveRun::Record(PostedEvent event) {
  State& state = *state_;
  const std::scoped_lock lock(state.record_mutex);
  REEL_RETURN_IF_ERROR(CheckIds(state.source, event.user, event.item));
  REEL_RETURN_IF_ERROR(CheckFilterColumns(state.source, event.details));
  if (!state.journal->has_times()) {
    event.time.reset();
  } else if (!event.time) {
    event.time = std::max<std::optional<int64_t>>(std::time(nullptr), users().LastTime(event.user));
  }
  REEL_ASSIGN_OR_RETURN(const std::optional<UserEvent> own, state.Read(event));
  // Training looks for a feature's column in the first lines.
  for (const auto& [name, kind] : state.source.features) {
    if (own && !own->only_seen && !own->details.contains(name)) event.details.try_emplace(name);
  }

  const absl::Status written = state.journal->Append(event);
  if (!absl::IsInvalidArgument(written)) state.NoteJournal(written);
  if (!written.ok() || !own) return written;
  return state.users->Append(*own);
}

void LiveRun::SyncJournal() {
  State& state = *state_;
  if (const absl::Status synced = state.journal->Sync(); !synced.ok()) state.NoteJournal(synced);
  const std::scoped_lock lock(state.record_mutex);
  if (users().counts().forgotten_users > 0 && !std::exchange(state.has_forgotten, true))
    state.options.Warn(
        "the posted events have filled --event-memory, so answers leave out those of the least "
        "recently used users; the journal keeps them all");
}

bool LiveRun::FollowModelFile() {
  State& state = *state_;
  const auto stamp = StampOf(state.model_file);
  if (std::exchange(state.stamp, stamp) == stamp && Clock::now() < state.retry_at) return false;
  state.retry_at = Clock::time_point::max();
  const absl::Status loaded = state.LoadModel();

  const std::scoped_lock lock(state.health_mutex);
  LiveHealth& health = state.health;
  if (loaded.ok()) {
    ++health.models;
    health.loaded_at = std::time(nullptr);
  } else {
    ++health.failed_loads;
    if (loaded != health.model_file)
      state.options.Warn(internal::Text(loaded.message(), "; the earlier model goes on serving"));
  }
  health.model_file = loaded;
  return loaded.ok();
}

}  // namespace reel
