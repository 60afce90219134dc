#include "reel/data/read/log_builder.h"

#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/threads.h"
#include "reel/data/read/store/event_store.h"

namespace reel {

struct LogBuilder::Rows {
  explicit Rows(const FeatureKinds& features) : kinds(features), columns(ColumnsOf(features)) {}

  void Add(std::string_view user, std::string_view item, std::span<const Term> terms = {}) {
    constexpr int64_t kBatchEvents = 4096;
    if (batch.size() == kBatchEvents) Flush();
    batch.users.Add(user);
    batch.items.Add(item);
    if (columns.empty()) return;
    std::string id;
    internal::AsId(terms, id);
    batch.details.Add(id);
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
    internal::Histories histories = std::move(store).Group(/*shuffle_ties=*/false, threads);
    histories.features.kinds = kinds;
    return Log(std::move(histories).Finish());
  }

  FeatureKinds kinds;
  std::vector<FeatureColumn> columns;
  internal::EventStore store;
  internal::EventBatch batch;
  int64_t stored = 0;
  int64_t timed = 0;
};

LogBuilder::LogBuilder() : LogBuilder(FeatureKinds()) {}

LogBuilder::LogBuilder(const FeatureKinds& features) : rows_(std::make_unique<Rows>(features)) {
  for (const auto& [name, kind] : features)
    Require(kind != FeatureKind::kVector, "LogBuilder", "only items and users can have vectors");
}

LogBuilder::~LogBuilder() = default;

void LogBuilder::Add(std::string_view user, std::string_view item) { rows_->Add(user, item); }

void LogBuilder::Add(std::string_view user, std::string_view item, Timestamp time) {
  Add(user, item);
  rows_->batch.times.push_back(time);
}

void LogBuilder::Add(std::string_view user, std::string_view item, std::optional<Timestamp> time,
                     const Cells& details) {
  Require(!rows_->columns.empty() || details.empty(), "LogBuilder",
          "its constructor must name the features of events");
  const absl::StatusOr<std::vector<Term>> terms = TermsOf(rows_->columns, details);
  Require(terms.ok(), "LogBuilder", terms.status().message());
  rows_->Add(user, item, *terms);
  if (time) rows_->batch.times.push_back(*time);
}

Log LogBuilder::Build() const& { return Rows(*rows_).Build(); }

Log LogBuilder::Build() && {
  return std::move(*std::exchange(rows_, std::make_unique<Rows>(rows_->kinds))).Build();
}

}  // namespace reel
