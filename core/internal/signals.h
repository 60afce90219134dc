#pragma once

#include <csignal>
#include <initializer_list>

namespace reel::internal {

// Has signals wait, or go to another thread, until the end of the scope. Threads that start
// meanwhile never take any.
//
// Some of oneDNN's kernels keep data just where a handler's frame would go, so that a handler of
// the host's would corrupt their product and the heap.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t held;
    sigfillset(&held);
    for (const int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP})
      sigdelset(&held, fault);
    pthread_sigmask(SIG_BLOCK, &held, &outer_);
  }
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &outer_, nullptr); }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;

 private:
  sigset_t outer_;
};

}  // namespace reel::internal
