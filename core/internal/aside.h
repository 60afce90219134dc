#pragma once

#include <functional>

#include "reel/core/device.h"

namespace reel::internal {

// Work that a GPU does beside whatever is queued after it, until it is joined. That hides small
// kernels, which would each leave most of the GPU idle. On the CPU, under a Profiler and inside
// another Aside, the work simply takes its turn.
//
//   Aside aside(device, [&] { targets = Prepare(batch); });
//   states = Encode(batch);
//   aside.Join();
//
// Until then, nothing else may use what it writes, or change or free what it reads. A Graph that
// has its start must have its end too.
class Aside {
 public:
  Aside(Device device, const std::function<void()>& work);
  ~Aside() { Join(); }
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;

  // Whether work would run beside other work, and not take its turn.
  static bool Overlaps(Device device);

  void Join() noexcept;

 private:
  std::function<void()> join_;
};

}  // namespace reel::internal
