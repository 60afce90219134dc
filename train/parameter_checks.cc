#include "reel/train/parameter_checks.h"

#include <map>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "reel/core/internal/finite.h"
#include "reel/core/internal/status.h"
#include "reel/train/groups.h"

namespace reel::internal {

absl::Status CheckConstants(Module& model) {
  for (const Parameter& parameter : model.Parameters()) {
    if (!parameter.frozen || !IsFloat(parameter.value->dtype())) continue;
    if (!HasFiniteSquares(*parameter.value))
      return BadInput("the constant ", parameter.name,
                      " has a value that is NaN, infinite or vast, which no model file may have; a "
                      "mask can use -1e9");
  }
  return absl::OkStatus();
}

absl::Status CheckAllReached(const AdamW& optimizer, int64_t steps, const Ranks& ranks) {
  std::map<std::string, int64_t> ranks_without;
  for (const std::string& names : ranks.Gather(absl::StrJoin(optimizer.Unreached(), "\n"))) {
    for (const auto name : absl::StrSplit(names, '\n', absl::SkipEmpty()))
      ++ranks_without[ShownName(std::string(name))];
  }
  std::vector<std::string> names;
  for (const auto& [name, count] : ranks_without) {
    if (count == ranks.size()) names.push_back(name);
  }
  if (names.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      Text("no gradient has reached ", Listed(names), " in ", steps,
           " steps, so the loss does not depend on ", names.size() == 1 ? "it" : "them",
           ". If that is meant, add ", names.size() == 1 ? "it" : "them", " to train.freeze"));
}

}  // namespace reel::internal
