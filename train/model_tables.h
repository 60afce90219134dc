// Tables that are read for a trained model, with the columns and the kinds that it was trained on.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "reel/data/read/feature_file.h"
#include "reel/serve/model_file.h"

namespace reel {

// Reads a newer table of items, and applies WithItems to `model`.
absl::StatusOr<TableReading> AddItemsFrom(TableSource source, StoredModel& model);

// `log` with a table of users, if `space` has any features and `source` a path. `column` is what
// the log calls its users.
absl::StatusOr<Log> WithUsersFrom(TableSource source, const FeatureSpace& space, const Log& log,
                                  const std::string& column = "");

}  // namespace reel
