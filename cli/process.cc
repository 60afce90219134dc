#include "reel/cli/process.h"

#include <atomic>
#include <csignal>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include <unistd.h>

namespace reel::cli {
namespace {

std::atomic<bool> stops_gently = false;
std::atomic<bool> stop_was_asked = false;

// Since boot, or 0.
std::chrono::nanoseconds Uptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

void AwaitSignals(sigset_t signals) {
  int signal = 0;
  std::chrono::nanoseconds first(0);
  while (sigwait(&signals, &signal) == 0 && stops_gently) {
    if (!stop_was_asked.exchange(true)) first = Uptime();
    if (Uptime() - first >= std::chrono::seconds(1)) break;
  }
  static_cast<void>(std::signal(signal, SIG_DFL));
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
  static_cast<void>(std::raise(signal));
}

}  // namespace

std::chrono::steady_clock::time_point ProcessStart() {
  constexpr int kFieldsBetweenNameAndStart = 19;
  const auto now = std::chrono::steady_clock::now();
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  for (int i = 0; i < kFieldsBetweenNameAndStart; ++i) fields >> stat;
  double ticks = 0;
  if (!(fields >> ticks)) return now;
  const std::chrono::duration<double> start(ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
  return now - std::chrono::duration_cast<std::chrono::nanoseconds>(Uptime() - start);
}

// A thread waits for them, so that a second one ends the process even in the middle of an op.
void WatchForSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread(AwaitSignals, signals).detach();
}

void StopGently() {
  stops_gently = true;
  // Ctrl-C ends the `tee` that stderr goes to as well, and that must not prevent the checkpoint.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

bool StopWasAsked() { return stop_was_asked; }

}  // namespace reel::cli
