// What a user may do with an item, told by conditions on the columns of the log.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/log.h"
#include "reel/data/source.h"

namespace reel {

// The condition of each label, by its name. docs/ranking.md says how they are written. Wherever
// labels are numbered, they are in this order.
using LabelConditions = std::map<std::string, std::string>;

inline constexpr size_t kMostLabels = 64;

// `source` with the columns that the conditions read among its features.
absl::StatusOr<LogSource> WithLabelColumns(LogSource source, const LabelConditions& conditions);

// Gives a bit for each label that an event with these terms has.
using LabelTest = std::function<uint64_t(std::span<const Term>)>;

// For events with features of these kinds. An error names the label that they cannot tell.
absl::StatusOr<LabelTest> TestFor(const LabelConditions& conditions, const FeatureKinds& kinds);

// Tells which labels each event of a log has.
class Labels {
 public:
  Labels() = default;
  static absl::StatusOr<Labels> Of(const Log& log, const LabelConditions& conditions);

  int64_t size() const { return size_; }
  bool Has(const History& history, int64_t event, int64_t label) const {
    return (bits_[history.details.empty() ? 0 : history.details[event]] >> label & 1) != 0;
  }

 private:
  int64_t size_ = 0;
  // By an event's details.
  SharedArray<uint64_t> bits_;
};

}  // namespace reel
