#include "reel/cli/process.h"

#include <atomic>
#include <csignal>
#include <ctime>
#include <fstream>
#include <sstream>
#include <string>

#include <unistd.h>

namespace reel::cli {
namespace {

// Since boot, or 0. A handler may read this clock.
std::chrono::nanoseconds Uptime() {
  timespec now{};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// The uptime at the first signal, or 0.
std::atomic<std::chrono::nanoseconds::rep> stop_asked_at = 0;
static_assert(decltype(stop_asked_at)::is_always_lock_free);

void OnStopSignal(int signal) {
  const std::chrono::nanoseconds now = Uptime();
  std::chrono::nanoseconds::rep first = 0;
  if (stop_asked_at.compare_exchange_strong(first, now.count()) ||
      now - std::chrono::nanoseconds(first) < std::chrono::seconds(1))
    return;
  static_cast<void>(std::signal(signal, SIG_DFL));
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

void CatchStopSignals() {
  struct sigaction action{};
  action.sa_handler = OnStopSignal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  // Ctrl-C ends the `tee` that stderr goes to as well, and that must not prevent the checkpoint.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

bool StopWasAsked() { return stop_asked_at != 0; }

}  // namespace reel::cli
