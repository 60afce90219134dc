#include "reel/core/internal/change_log.h"

#include <algorithm>
#include <atomic>
#include <ranges>
#include <string_view>
#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/scopes.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

thread_local ChangeLog* innermost_log = nullptr;
thread_local const ChangeLog::Guard* innermost_guard = nullptr;
// Orders changes on any thread against the calls of Seal and Resume, each of which begins an era.
std::atomic<uint64_t> era = 0;

const std::shared_ptr<const Storage>& OwnerOf(const Tensor& tensor) {
  const std::shared_ptr<const Storage>& storage = tensor.storage();
  return storage->detached_from != nullptr ? storage->detached_from : storage;
}

void Stamp(const Tensor& tensor) {
  if (tensor.defined()) OwnerOf(tensor)->changed_in.store(era.load(), std::memory_order_relaxed);
}

// Of a contiguous CPU tensor.
std::string_view MemoryOf(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.raw()), static_cast<size_t>(tensor.bytes())};
}

}  // namespace

ChangeLog::ChangeLog() : outer_(std::exchange(innermost_log, this)) {}

ChangeLog::~ChangeLog() { Unlink(this, innermost_log, &ChangeLog::outer_); }

template <typename Note>
void ChangeLog::Tell(const Tensor& tensor, const Note& note) {
  for (ChangeLog* log = innermost_log; log != nullptr; log = log->outer_) {
    if (!log->open_) continue;
    History& history = log->histories_[OwnerOf(tensor).get()];
    history.identity = OwnerOf(tensor);
    note(*log, history);
  }
}

void ChangeLog::NoteNew(const Tensor& tensor) {
  Tell(tensor, [](const ChangeLog& log, History& history) { history.made = log.now_; });
}

void ChangeLog::NoteChanged(const Tensor& tensor) {
  Stamp(tensor);
  Tell(tensor, [&](const ChangeLog& log, History& history) {
    if (history.made < log.now_) history.changes.push_back({log.now_, tensor.layout()});
  });
}

void ChangeLog::NoteExposed(const Tensor& tensor) {
  Stamp(tensor);
  Tell(tensor, [&](ChangeLog& log, const History& history) {
    if (history.made == log.now_) return;
    for (const Snapshot& taken : std::views::reverse(log.snapshots_)) {
      if (taken.moment < log.now_) break;
      if (taken.tensor.raw() == tensor.raw() && taken.tensor.size() == tensor.size()) return;
    }
    log.snapshots_.push_back({log.now_, tensor, std::string(MemoryOf(tensor))});
  });
}

void ChangeLog::NoteRead(const Tensor& tensor) {
  if (!tensor.defined()) return;
  for (ChangeLog* log = innermost_log; log != nullptr; log = log->outer_) {
    if (log->open_)
      log->reads_[tensor.storage().get()] = {tensor.storage(), OwnerOf(tensor),
                                             OwnerOf(tensor).get(), log->now_};
  }
}

void ChangeLog::CheckRead(const Tensor& tensor) {
  const Guard* guard = innermost_guard;
  if (guard == nullptr) return;
  const Storage& owner = *OwnerOf(tensor);
  if (guard->log_.ChangedSince(guard->moment_, &owner, tensor.layout()) ||
      guard->log_.ChangedWhileSealed(owner)) {
    throw Error(Text("it saved ", tensor, ", which has since been changed in place"));
  }
}

void ChangeLog::Close() {
  open_ = false;
  for (const auto& [moment, tensor, bytes] : std::exchange(snapshots_, {})) {
    if (MemoryOf(tensor) != bytes)
      histories_[OwnerOf(tensor).get()].changes.push_back({moment, tensor.layout()});
  }
  std::erase_if(histories_, [](const auto& entry) { return entry.second.changes.empty(); });
}

void ChangeLog::Forget(const Tensor& tensor) {
  if (tensor.defined()) histories_.erase(OwnerOf(tensor).get());
}

void ChangeLog::Seal() {
  Close();
  Unlink(this, innermost_log, &ChangeLog::outer_);
  sealed_in_ = ++era;
}

void ChangeLog::Resume() { resumed_in_ = ++era; }

bool ChangeLog::ChangedWhileSealed(const Storage& storage) const {
  const uint64_t changed_in = storage.changed_in.load(std::memory_order_relaxed);
  return changed_in >= sealed_in_ && changed_in < resumed_in_;
}

bool ChangeLog::HasChanged(const Tensor& tensor) const {
  return histories_.contains(OwnerOf(tensor).get()) || ChangedWhileSealed(*OwnerOf(tensor));
}

bool ChangeLog::Predates(const Storage* storage, Moment moment) const {
  const auto found = histories_.find(storage);
  return found == histories_.end() || found->second.made < moment;
}

std::vector<std::weak_ptr<const Storage>> ChangeLog::OlderReadSince(Moment moment) const {
  std::vector<std::weak_ptr<const Storage>> older;
  for (const auto& [storage, read] : reads_) {
    if (read.moment >= moment && Predates(read.owner_address, moment)) older.push_back(read.owner);
  }
  return older;
}

bool ChangeLog::OlderChangedSince(Moment moment) const {
  const auto was_changed = [&](const auto& entry) {
    const History& history = entry.second;
    return history.made < moment && !history.changes.empty() &&
           history.changes.back().moment >= moment;
  };
  const auto was_written = [&](const Snapshot& taken) {
    return taken.moment >= moment && Predates(OwnerOf(taken.tensor).get(), moment) &&
           MemoryOf(taken.tensor) != taken.bytes;
  };
  return std::ranges::any_of(histories_, was_changed) ||
         std::ranges::any_of(snapshots_, was_written);
}

bool ChangeLog::ChangedSince(Moment moment, const Storage* storage, const Layout& layout) const {
  const auto found = histories_.find(storage);
  if (found == histories_.end() || found->second.made >= moment) return false;
  return std::ranges::any_of(found->second.changes, [&](const Change& change) {
    return change.moment >= moment && MayOverlap(change.layout, layout);
  });
}

ChangeLog::Guard::Guard(const ChangeLog& log, Moment moment)
    : log_(log), moment_(moment), outer_(std::exchange(innermost_guard, this)) {}

ChangeLog::Guard::~Guard() { innermost_guard = outer_; }

ChangeLog::Unguarded::Unguarded() : guard_(std::exchange(innermost_guard, nullptr)) {}

ChangeLog::Unguarded::~Unguarded() { innermost_guard = guard_; }

}  // namespace reel::internal
