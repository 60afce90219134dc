// What concerns the process as a whole, and so is no business of the library's.
#pragma once

#include <chrono>

namespace reel::cli {

// When this process started, which is before main by the time that it took to load its libraries.
std::chrono::steady_clock::time_point ProcessStart();

// From now on SIGINT and SIGTERM ask for a stop. Another one, a second or more later, ends the
// process at once; wrappers such as `timeout` deliver the first one twice.
void CatchStopSignals();
bool StopWasAsked();

}  // namespace reel::cli
