// What a LiveRun is given.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "reel/serve/user_streams.h"

namespace reel {

// Its name in a run's directory.
inline constexpr const char* kJournalFile = "journal.jsonl";

// A row of a log.
struct PostedEvent {
  std::string user;
  std::string item;
  // Unix seconds. The default is the present, or the user's last time if that is later. If the
  // model's log had no times, events keep the order in which they come.
  std::optional<int64_t> time;
  // Its other cells, be they features or not.
  Cells details;
};

struct LiveOptions {
  // The users' histories so far, which are read by the model's rules.
  std::vector<std::string> logs;
  // The default is kJournalFile beside the model file.
  std::filesystem::path journal;
  // These two are as in UserStreamOptions.
  std::optional<int64_t> slots;
  int64_t max_event_bytes = UserStreamOptions().max_event_bytes;
};

}  // namespace reel
