#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "reel/core/device.h"
#include "reel/core/dtype.h"

namespace reel {

class Tensor;

namespace internal {

// Stands for a tape for as long as that records.
struct Recorder {
  void (*record_copy)(std::string_view op, const Tensor& copy, const Tensor& source);
};

// The recording tapes on whose watched tensors a storage's values depend. Any thread may ask or
// add, which is how a tape learns of what was done out of its sight.
class Lineage {
 public:
  struct Mark {
    std::weak_ptr<const Recorder> tape;
    // Null if that tape has recorded the values. Otherwise why it has not, and what to do.
    const char* cut = nullptr;
  };

  std::vector<Mark> Marks() const;
  // Replaces any mark of the same tape.
  void Set(Mark mark);
  // Notes that the values come from those of `source`, in a way that no tape records.
  void CutFrom(const Lineage& source, const char* cut);

 private:
  mutable std::mutex mutex_;
  mutable std::vector<Mark> marks_;
  // Spares most storages the lock.
  mutable std::atomic<bool> marked_ = false;
};

}  // namespace internal

// A run of elements on one device, shared by a tensor and all of its views.
struct Storage {
  // The one under which changes to the elements are noted.
  const Storage& owner() const { return detached_from != nullptr ? *detached_from : *this; }

  std::shared_ptr<void> memory;
  int64_t size = 0;
  DType dtype = DType::kF32;
  Device device;
  // Whether the memory's owner forbids writing to it.
  bool read_only = false;
  // Set if this is another storage's memory under a name that tapes do not know.
  std::shared_ptr<const Storage> detached_from;
  mutable internal::Lineage lineage;
  // The era of the latest change in place. A pullback compares it with that of its forward pass.
  mutable std::atomic<uint64_t> changed_in = 0;
};

}  // namespace reel
