#include "reel/train/groups.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

absl::Status CheckPatterns(const std::string& key, const std::vector<std::string>& patterns,
                           const std::vector<Parameter>& parameters) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const Parameter& one) { return MatchesName(pattern, one.name); };
    if (std::ranges::any_of(parameters, matches)) continue;
    std::vector<std::string> modules;
    for (const Parameter& parameter : parameters) {
      // As far as a branch.
      const std::string& name = parameter.name;
      const size_t skipped =
          name.starts_with("blocks.") ? name.find('.', name.find('.') + 1) + 1 : 0;
      const std::string module = name.substr(0, name.find('.', skipped));
      if (modules.empty() || modules.back() != module) modules.push_back(module);
    }
    return BadInput(key, ": no parameter matches ", Quoted(pattern), "; their names start with ",
                    absl::StrJoin(modules, ", "));
  }
  return absl::OkStatus();
}

}  // namespace

std::string ShownName(const std::string& name) {
  return std::string(absl::StripPrefix(name, "model."));
}

absl::StatusOr<Groups> GroupsFor(const RunConfig& config, Module& objective,
                                 const Tensor& item_table) {
  const TrainConfig& train = config.train;
  std::vector<Parameter> own = objective.Parameters();
  std::vector<Parameter> shown = own;
  for (Parameter& parameter : shown) parameter.name = ShownName(parameter.name);

  // The first group has all that no other takes.
  const AdamWOptions usual = {.beta2 = train.beta2, .weight_decay = train.weight_decay};
  Groups groups = {.dense = {{.options = usual}}, .items = usual};
  std::map<const Tensor*, size_t> group_of;
  for (const auto& [name, group] : train.groups) {
    const std::string key = Text("train.groups.", name, ".match");
    REEL_RETURN_IF_ERROR(CheckPatterns(key, group.match, shown));
    for (const Parameter& parameter : Matching(shown, group.match)) {
      if (group_of.try_emplace(parameter.value, groups.dense.size()).first->second !=
          groups.dense.size())
        return BadInput(key, ": ", parameter.name, " is in another group already");
    }
    AdamWOptions& options = groups.dense.emplace_back().options = usual;
    options.lr_scale = group.lr_scale;
    options.weight_decay = group.weight_decay.value_or(usual.weight_decay);
  }

  REEL_RETURN_IF_ERROR(CheckPatterns("train.freeze", train.freeze, shown));
  const std::vector<Parameter> frozen = Matching(shown, train.freeze);
  bool trains_any = false;
  for (Parameter& parameter : own) {
    parameter.frozen |= std::ranges::count(frozen, parameter.value, &Parameter::value) > 0;
    ParameterGroup& group = groups.dense[group_of[parameter.value]];
    trains_any |= !parameter.frozen && group.options.lr_scale > 0;
    if (config.sampled == Toggle::kOn && parameter.value == &item_table) {
      groups.items = group.options;
      if (parameter.frozen) groups.items.lr_scale = 0;
    } else {
      group.parameters.push_back(parameter);
    }
  }
  if (!trains_any) return BadInput("train.freeze and train.groups leave nothing to train");
  return groups;
}

}  // namespace reel::internal
