#pragma once

#include <functional>

#include "reel/data/read_log.h"
#include "reel/train/run/files.h"
#include "reel/train/train_options.h"

namespace reel {

struct RunOptions {
  IfExists if_exists = IfExists::kRefuse;
  // Called as soon as the log is read, whether or not it can be trained on.
  std::function<void(const Log&, const LogReading&)> on_read;
  TrainOptions train;
};

}  // namespace reel
