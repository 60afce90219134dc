// What concerns the process as a whole, and so is no business of the library's.
#pragma once

#include <chrono>

namespace reel::cli {

// When this process started, which is before main by the time that it took to load its libraries.
std::chrono::steady_clock::time_point ProcessStart();

// Takes over SIGINT and SIGTERM, and so must come before any other thread starts. They still end
// the process, until StopGently.
void WatchForSignals();

// From now on they ask for a stop. Another one, a second or more later, ends the process at once;
// wrappers such as `timeout` deliver the first one twice.
void StopGently();
bool StopWasAsked();

}  // namespace reel::cli
