// The fuzz targets of the server: what a client sends, and what a journal holds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace reel {

bool RunRequests(std::string_view bytes);
std::vector<std::string> RequestSeeds();

bool RunJournal(std::string_view bytes);
std::vector<std::string> JournalSeeds();

}  // namespace reel
