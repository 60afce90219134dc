#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reel/core/device.h"

namespace reel::bench {

struct StreamResult {
  std::string name;
  // Medians by the host's clock, from the call until its result is on the host.
  double microseconds = 0;
  // The time that one core, or the GPU, takes to read once what the case cannot do without.
  double floor_microseconds = 0;
  int64_t events = 1;
};

// Times serving from histories of about 100 events, on the CPU with one thread. Without a `model`
// file, it is the model of configs/ml-1m.yaml with random weights.
std::vector<StreamResult> TimeStreams(Device device, const std::filesystem::path& model);

// What it costs a request to deny an item. The model with random weights has a million.
std::vector<StreamResult> TimeLists(Device device, const std::filesystem::path& model);

// The same as the first for the labels of candidates, which count as the events. It gives no
// floors.
std::vector<StreamResult> TimeRanking(Device device, const std::filesystem::path& model);

}  // namespace reel::bench
