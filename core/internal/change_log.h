#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "reel/core/tensor.h"

namespace reel::internal {

// Remembers which tensors this thread changes in place while it is in scope, and when. That lets a
// tape refuse to read a saved tensor that is no longer what was saved, without being told what each
// op has saved. It also remembers which tensors ops and copies have read.
class ChangeLog {
 public:
  // Counts the calls of Tick.
  using Moment = int64_t;

  ChangeLog();
  ~ChangeLog();
  ChangeLog(const ChangeLog&) = delete;
  ChangeLog& operator=(const ChangeLog&) = delete;

  // What Tensor tells every log in scope. An exposed tensor is one that the host may or may not be
  // about to write.
  static void NoteNew(const Tensor& tensor);
  static void NoteChanged(const Tensor& tensor);
  static void NoteExposed(const Tensor& tensor);
  static void NoteRead(const Tensor& tensor);
  static void CheckRead(const Tensor& tensor);

  Moment Tick() { return ++now_; }
  // Stops taking notes, and finds out which exposed tensors were written.
  void Close();
  void Forget(const Tensor& tensor);

  // Closes the log, and ends its scope early. Whatever any thread changes from then until Resume is
  // also refused by a Guard.
  void Seal();
  void Resume();

  // Whether this part of a storage that existed at `moment` has changed since.
  bool ChangedSince(Moment moment, const Storage* storage, const Layout& layout) const;

  // Once it is closed: whether any part has, at any moment.
  bool HasChanged(const Tensor& tensor) const;
  bool WasRead(const Tensor& tensor) const { return reads_.contains(tensor.storage().get()); }

  // Of the storages that existed at `moment`: those that have been read since, and whether any has
  // been changed.
  std::vector<std::weak_ptr<const Storage>> OlderReadSince(Moment moment) const;
  bool OlderChangedSince(Moment moment) const;

  // Until the end of its scope, taking the address of a tensor that has changed since `moment`
  // throws.
  class Guard {
   public:
    Guard(const ChangeLog& log, Moment moment);
    ~Guard();
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;

   private:
    friend class ChangeLog;

    const ChangeLog& log_;
    Moment moment_;
    const Guard* outer_;
  };

  // Lifts any Guard until the end of its scope.
  class Unguarded {
   public:
    Unguarded();
    ~Unguarded();
    Unguarded(const Unguarded&) = delete;
    Unguarded& operator=(const Unguarded&) = delete;

   private:
    const Guard* guard_;
  };

 private:
  struct Change {
    Moment moment;
    Layout layout;
  };

  struct History {
    // Keeps another storage from taking this one's address.
    std::weak_ptr<const Storage> identity;
    Moment made = -1;
    std::vector<Change> changes;
  };

  struct Read {
    std::weak_ptr<const Storage> identity;
    // Another only for a detached tensor.
    std::weak_ptr<const Storage> owner;
    const Storage* owner_address = nullptr;
    Moment moment = 0;
  };

  struct Snapshot {
    Moment moment;
    Tensor tensor;
    std::string bytes;
  };

  // Calls `note(log, history)` for each log that is taking notes.
  template <typename Note>
  static void Tell(const Tensor& tensor, const Note& note);

  bool Predates(const Storage* storage, Moment moment) const;
  bool ChangedWhileSealed(const Storage& storage) const;

  ChangeLog* outer_;
  bool open_ = true;
  // Eras, or 0 before those calls.
  uint64_t sealed_in_ = 0;
  uint64_t resumed_in_ = 0;
  Moment now_ = 0;
  std::unordered_map<const Storage*, History> histories_;
  std::unordered_map<const Storage*, Read> reads_;
  std::vector<Snapshot> snapshots_;
};

}  // namespace reel::internal
