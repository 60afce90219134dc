#include "reel/recommend/live_users.h"

#include <tuple>
#include <utility>

#include "reel/core/internal/status.h"
#include "reel/data/read/single_row.h"

namespace reel::internal {
namespace {

// Without any events in `past`, it has times if the model's own log had.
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

// What decides which rows count, and which of their cells.
auto MeaningOf(const LogSource& source) {
  const LogFilter& filter = source.filter;
  return std::tuple(source.features, source.missing, filter.min_rating, filter.events,
                    filter.keep_returns, filter.thinning.collapse_repeats,
                    source.rules != nullptr && source.rules->dropped_are_seen == Toggle::kOff);
}

}  // namespace

LiveUsers::LiveUsers(const OpenedRun& run, const Log& past, const LiveOptions& live)
    : source_(run.rows),
      user_features_(run.model.features().users.kinds()),
      journal_columns_(JournalColumns(source_, past)),
      streams_(run.model, {.slots = live.slots,
                           .max_event_bytes = live.max_event_bytes,
                           .past = past,
                           .collapse_repeats = source_.filter.thinning.collapse_repeats}) {}

bool LiveUsers::ReadsAs(const OpenedRun& run) const {
  return MeaningOf(source_) == MeaningOf(run.rows) &&
         user_features_ == run.model.features().users.kinds();
}

absl::StatusOr<std::optional<UserEvent>> LiveUsers::Read(const PostedEvent& event) const {
  REEL_ASSIGN_OR_RETURN(SingleRow row, ReadSingleRow(source_, event.details));
  UserEvent own = {.user = event.user,
                   .item = event.item,
                   .time = event.time,
                   .details = std::move(row.features),
                   .only_seen = row.use == RowUse::kSeen};
  REEL_RETURN_IF_ERROR(streams_.Check(own));
  return row.use == RowUse::kNothing ? std::nullopt : std::optional(std::move(own));
}

void LiveUsers::Replay(const PostedEvent& event) {
  const absl::StatusOr<std::optional<UserEvent>> read = Read(event);
  const std::optional<UserEvent> own = read.value_or(std::nullopt);
  const absl::Status added = own ? streams_.Append(*own) : read.status();
  unread_ += added.ok() ? 0 : 1;
  first_fault_.Update(added);
}

void LiveUsers::WarnOfUnread(const RecommendOptions& options) const {
  if (unread_ > 0)
    options.Warn(Text("this model cannot read ", unread_,
                      " of the journal's events: ", first_fault_.message()));
}

}  // namespace reel::internal
