#pragma once

#include <pthread.h>

namespace reel::internal {

// Has the calling thread wait for its turn when it is woken on a busy core. The server's threads
// wake each other for every request and reply, and would otherwise trade the core each time.
inline void WakeWithoutPreempting() {
  const sched_param none = {};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &none);
}

}  // namespace reel::internal
