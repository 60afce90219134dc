#include "reel/models/branch.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

// The batch with which ReadsEvents is asking, until the default ForwardAt has answered.
thread_local const Jagged* question = nullptr;

}  // namespace

Jagged Branch::ForwardAt(const Jagged& x, const EventTimes& /*times*/) const {
  if (&x != question) return Forward(x);
  question = nullptr;
  return x;
}

Jagged Branch::ForwardOn(const Jagged& x, const Events& events) const {
  // Without times, an override of ForwardAt has nothing to read.
  if (&x == question && !events.times.defined()) return Branch::ForwardAt(x, {});
  return ForwardAt(x, TimesOf(events));
}

bool Branch::ReadsEvents(const Jagged& x, const Events& events) const {
  question = &x;
  const absl::Cleanup withdraw = [] { question = nullptr; };
  const Jagged answer = ForwardOn(x, events);
  // An override may build on the default.
  return question != nullptr || answer.values().storage() != x.values().storage();
}

std::optional<BranchCache> Branch::NewCache(int64_t /*slots*/, DType /*dtype*/) const {
  return std::nullopt;
}

Jagged Branch::Continue(const Jagged& /*x*/, const BranchCache& /*cache*/,
                        const StreamPlaces& /*places*/) const {
  Fail("Branch", "one that overrides NewCache must override Continue too");
}

absl::Status CheckBranches(const ModelConfig& config, const BranchFactories& factories) {
  for (const std::string& name : config.BranchNames()) {
    if (factories.contains(name)) continue;
    return internal::BadInput("model.branches: no branch is named ", internal::Quoted(name),
                              "; there are ", NamesOf(factories));
  }
  return absl::OkStatus();
}

absl::Status SettleBranches(ModelConfig& config, const BranchFactories& factories) {
  REEL_RETURN_IF_ERROR(CheckBranches(config, factories));
  return SettleKeys("model", factories, config.BranchNames(), config.parts);
}

Footprint FootprintOf(const ModelConfig& config, const BranchFactories& factories, DType precision,
                      bool recomputed) {
  Footprint all = {.kept = 0};
  if (config.blocks == 0) return all;
  for (const std::string& name : config.BranchNames()) {
    const Footprint one = factories.at(name).footprint(config, precision);
    all.squares += static_cast<double>(config.blocks) * one.squares;
    all.kept += static_cast<double>(config.blocks) * (recomputed ? 1 : one.kept);
    all.passing = std::max(all.passing, one.passing + (recomputed ? one.kept : 0));
  }
  return all;
}

}  // namespace reel
