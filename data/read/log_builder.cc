#include "reel/data/read/log_builder.h"

#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/threads.h"
#include "reel/data/read/store/event_store.h"

namespace reel {

struct LogBuilder::Rows {
  void Add(std::string_view user, std::string_view item) {
    constexpr int64_t kBatchEvents = 4096;
    if (batch.size() == kBatchEvents) Flush();
    batch.users.Add(user);
    batch.items.Add(item);
  }

  void Flush() {
    store.Put(stored, batch);
    stored += batch.size();
    timed += std::ssize(batch.times);
    batch.Clear();
  }

  Log Build() && {
    Flush();
    Require(timed == 0 || timed == stored, "LogBuilder", "only ", timed, " of ", stored,
            " events have times");
    const int threads = internal::ThreadsFor(0);
    store.IndexIds(threads);
    return Log(std::move(store).Group(/*shuffle_ties=*/false, threads).Finish());
  }

  internal::EventStore store;
  internal::EventBatch batch;
  int64_t stored = 0;
  int64_t timed = 0;
};

LogBuilder::LogBuilder() : rows_(std::make_unique<Rows>()) {}

LogBuilder::~LogBuilder() = default;

void LogBuilder::Add(std::string_view user, std::string_view item) { rows_->Add(user, item); }

void LogBuilder::Add(std::string_view user, std::string_view item, Timestamp time) {
  Add(user, item);
  rows_->batch.times.push_back(time);
}

Log LogBuilder::Build() const& { return Rows(*rows_).Build(); }

Log LogBuilder::Build() && {
  return std::move(*std::exchange(rows_, std::make_unique<Rows>())).Build();
}

}  // namespace reel
