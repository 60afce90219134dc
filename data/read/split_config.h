#pragma once

#include <cstdint>
#include <string>

#include <absl/status/statusor.h>

#include "reel/core/config.h"
#include "reel/data/split.h"

namespace reel {

// The `data.split` section of a config. Declare, in split_config.cc, says what each field means.
struct SplitConfig {
  bool by_time = false;
  double validation_share = 0.1;
  double test_share = 0.1;
  std::string validation_from;
  std::string test_from;
  int64_t horizon = 1;
  bool frozen = true;

  void Declare(Keys keys);
};

// The split that `config` asks for, whose dates are written as in a log. `log` must outlive it.
absl::StatusOr<Split> SplitLog(const Log& log, const SplitConfig& config, Pace pace = {},
                               const TargetTypes& targets = {});

}  // namespace reel
