#include "reel/core/storage.h"

#include <utility>

namespace reel::internal {

std::vector<Lineage::Mark> Lineage::Marks() const {
  if (!marked_.load(std::memory_order_acquire)) return {};
  const std::scoped_lock lock(mutex_);
  std::erase_if(marks_, [](const Mark& mark) { return mark.tape.expired(); });
  marked_.store(!marks_.empty(), std::memory_order_release);
  return marks_;
}

void Lineage::Set(Mark mark) {
  const std::shared_ptr<const Recorder> tape = mark.tape.lock();
  const std::scoped_lock lock(mutex_);
  std::erase_if(marks_,
                [&](const Mark& old) { return old.tape.expired() || old.tape.lock() == tape; });
  marks_.push_back(std::move(mark));
  marked_.store(true, std::memory_order_release);
}

void Lineage::CutFrom(const Lineage& source, const char* cut) {
  for (const Mark& mark : source.Marks()) Set({mark.tape, cut});
}

}  // namespace reel::internal
