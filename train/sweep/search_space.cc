#include "reel/train/sweep/search_space.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "reel/core/internal/status.h"
#include "reel/core/random.h"
#include "reel/train/starter_recipe.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::Text;

constexpr int64_t kMostTrials = 10'000;

// The `sweep` section.
struct SweepConfig {
  std::string base;
  std::vector<Setting> variants;
  std::vector<Setting> grid;
  std::vector<Setting> random;
  int64_t draws = 20;
  int64_t seed = 1;
  std::vector<int64_t> seeds;
  StopRule stop;

  void Declare(Keys all) {
    Keys keys = all.Section("sweep");
    keys.Add("base", base, "A config to start from. The keys beside `sweep` override it.");
    keys.AddOpenSection("variants", variants, "Names, each with the keys that it sets.");
    keys.AddOpenSection("grid", grid,
                        "Keys, each with a list of values. All combinations are tried.");
    keys.AddOpenSection("random", random,
                        "Keys, each with a list to draw from, or with `{from: A, to: B}` and "
                        "optionally `scale: log`.");
    keys.Add("draws", draws, {1, kMostTrials}, "How many points are drawn from `random`.");
    keys.Add("seed", seed, {}, "Decides those points.");
    keys.Add("seeds", seeds, {},
             "The values of `train.seed` that each trial is trained with. If empty, the config's.");
    stop.Declare(keys.Section("stop"));
    keys.Check(
        "seeds", [this] { return std::set(seeds.begin(), seeds.end()).size() == seeds.size(); },
        "none may come up twice");
  }
};

// One key of the grid or of the random space.
struct Axis {
  std::string key;
  std::string origin;
  // Either these, or a range.
  std::vector<std::string> values;
  std::optional<double> from;
  std::optional<double> to;
  bool logarithmic = false;
  bool whole = false;

  std::string Draw(Random& random) const {
    if (!from || !to) return values[random.Below(std::ssize(values))];
    const double end = whole ? *to + 1 : *to;
    const double share = random.Uniform();
    const double value =
        logarithmic ? *from * std::pow(end / *from, share) : std::lerp(*from, end, share);
    if (whole) return absl::StrFormat("%.0f", std::min(std::floor(value), *to));
    // Three digits are all that a search can tell apart, unless the range is too narrow for them.
    const std::string rounded = absl::StrFormat("%.3g", value);
    const double kept = std::strtod(rounded.c_str(), nullptr);
    return kept >= *from && kept <= *to ? rounded : absl::StrFormat("%.17g", value);
  }
};

struct Variant {
  std::string name;
  std::vector<Axis> settings;
};

std::string Joined(std::span<const std::string> path) { return absl::StrJoin(path, "."); }

// Builds the trials, once it has checked each value by itself.
class SpaceBuilder {
 public:
  SpaceBuilder(const RunConfig& base, const BranchFactories& branches, const LossFactories& losses)
      : base_(base), branches_(branches), losses_(losses) {}

  absl::Status Add(const SweepConfig& sweep) {
    for (const Setting& setting : sweep.grid) REEL_RETURN_IF_ERROR(AddList(setting, grid_));
    for (const Setting& setting : sweep.random) REEL_RETURN_IF_ERROR(AddRandom(setting));
    for (Axis& axis : random_) REEL_RETURN_IF_ERROR(FinishRange(axis));
    for (const Setting& setting : sweep.variants) REEL_RETURN_IF_ERROR(AddToVariant(setting));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Trial>> Trials(const SweepConfig& sweep) const {
    double count = static_cast<double>(std::max<size_t>(variants_.size(), 1) *
                                       (random_.empty() ? 1 : sweep.draws));
    for (const Axis& axis : grid_) count *= static_cast<double>(axis.values.size());
    if (count > kMostTrials)
      return BadInput("the sweep has ", count, " trials, which is over the limit of ", kMostTrials);

    std::vector<Trial> trials;
    for (const Variant& variant : variants_.empty() ? std::vector<Variant>(1) : variants_) {
      Trial& trial = trials.emplace_back(Trial{.variant = variant.name, .config = base_});
      for (const Axis& axis : variant.settings)
        REEL_RETURN_IF_ERROR(Set(axis, axis.values[0], trial.config));
    }
    const auto multiply = [&](int64_t ways, const auto& extend) {
      for (const Trial& trial : std::exchange(trials, {})) {
        for (int64_t way = 0; way < ways; ++way) extend(way, trials.emplace_back(trial).values);
      }
    };
    for (const Axis& axis : grid_) {
      multiply(std::ssize(axis.values),
               [&](int64_t i, auto& values) { values.emplace_back(axis.key, axis.values[i]); });
    }
    multiply(random_.empty() ? 1 : sweep.draws, [&](int64_t draw, auto& values) {
      Random random(RandomBits(sweep.seed, draw));
      for (const Axis& axis : random_) values.emplace_back(axis.key, axis.Draw(random));
    });

    std::set<std::string> labels;
    std::vector<Trial> distinct;
    for (Trial& trial : trials) {
      if (!labels.insert(trial.Label()).second) continue;
      for (const auto& [key, value] : trial.values)
        REEL_RETURN_IF_ERROR(Set({key, "sweep"}, value, trial.config));
      distinct.push_back(std::move(trial));
    }
    return distinct;
  }

 private:
  absl::Status Set(const Axis& axis, const std::string& value, RunConfig& config) const {
    ConfigSchema schema(config);
    REEL_RETURN_IF_ERROR(schema.Override(axis.key + "=" + value, axis.origin));
    if (axis.key == "train.seed")
      return BadInput(axis.origin, ": list the values of train.seed in sweep.seeds");
    if (axis.key == "model.branches")
      return internal::At(axis.origin, CheckBranches(config.model, branches_));
    if (axis.key == "loss.terms")
      return internal::At(axis.origin, CheckLosses(config.loss, losses_));
    constexpr std::array kOfATrial = {Affects::kSteps, Affects::kShape, Affects::kCourse,
                                      Affects::kRounding, Affects::kSpeed};
    if (schema.KeyAffects(axis.key, kOfATrial) && !axis.key.starts_with("rank.labels"))
      return absl::OkStatus();
    return BadInput(axis.origin, ": ", axis.key,
                    " cannot vary, since all trials share one log and one protocol");
  }

  absl::Status CheckValues(const Axis& axis, const std::vector<std::string>& values) const {
    if (values.empty())
      return BadInput(axis.origin, ": ", internal::Quoted(axis.key), " has no values to try");
    for (RunConfig any = base_; const std::string& value : values)
      REEL_RETURN_IF_ERROR(Set(axis, value, any));
    return absl::OkStatus();
  }

  absl::Status CheckIsNew(const Axis& axis, const std::vector<Axis>& beside = {}) const {
    for (const std::vector<Axis>* axes : {&grid_, &random_, &beside}) {
      if (const auto other = std::ranges::find(*axes, axis.key, &Axis::key); other != axes->end())
        return BadInput(axis.origin, ": ", axis.key, " already varies, by ", other->origin);
    }
    return absl::OkStatus();
  }

  absl::Status AddList(const Setting& setting, std::vector<Axis>& axes) {
    const Axis axis = {Joined(setting.path), setting.origin, setting.values};
    REEL_RETURN_IF_ERROR(CheckValues(axis, axis.values));
    REEL_RETURN_IF_ERROR(CheckIsNew(axis));
    axes.push_back(axis);
    return absl::OkStatus();
  }

  absl::Status AddRandom(const Setting& setting) {
    const std::string name = Joined(setting.path);
    const size_t dot = name.rfind('.');
    const std::string part = name.substr(dot + 1);
    RunConfig any = base_;
    const auto known = ConfigSchema(any).Values();
    if (dot == std::string::npos || known.contains(name) || setting.is_list)
      return AddList(setting, random_);
    const Axis fresh = {name.substr(0, dot), setting.origin};
    if (!known.contains(fresh.key)) {
      const bool of_a_range = part == "from" || part == "to" || part == "scale";
      return CheckValues(of_a_range ? fresh : Axis{name, setting.origin}, setting.values);
    }

    auto axis = std::ranges::find(random_, fresh.key, &Axis::key);
    if (axis == random_.end() || !axis->values.empty()) {
      REEL_RETURN_IF_ERROR(CheckIsNew(fresh));
      axis = random_.insert(random_.end(), fresh);
    }
    const std::string value = setting.values.empty() ? "" : setting.values[0];
    if (part == "scale" && (value == "log" || value == "linear")) {
      axis->logarithmic = value == "log";
    } else if (double number = 0;
               (part == "from" || part == "to") && absl::SimpleAtod(value, &number)) {
      REEL_RETURN_IF_ERROR(CheckValues(fresh, setting.values));
      (part == "from" ? axis->from : axis->to) = number;
    } else {
      return BadInput(
          setting.origin,
          ": a range has the numbers `from` and `to`, and a `scale` of linear or log, got ",
          internal::Quoted(part + ": " + value));
    }
    return absl::OkStatus();
  }

  absl::Status FinishRange(Axis& axis) const {
    if (!axis.values.empty()) return absl::OkStatus();
    if (!axis.from || !axis.to || *axis.from > *axis.to)
      return BadInput(axis.origin, ": the range of ", axis.key,
                      " needs `from`, and a `to` that is not below it");
    if (axis.logarithmic && *axis.from <= 0)
      return BadInput(axis.origin, ": the range of ", axis.key,
                      " must start above 0 to have a log scale");
    axis.whole = !CheckValues(axis, {absl::StrFormat("%.17e", *axis.from)}).ok();
    return absl::OkStatus();
  }

  absl::Status AddToVariant(const Setting& setting) {
    const std::string& name = setting.path.front();
    const auto [place, is_new] = places_of_variants_.emplace(name, variants_.size());
    Variant& variant = is_new ? variants_.emplace_back(Variant{name}) : variants_[place->second];
    if (setting.path.size() == 1) {
      if (setting.values.empty()) return absl::OkStatus();
      return BadInput(setting.origin,
                      ": a variant is a name with keys under it, as in `narrow: {model.dim: 64}`");
    }
    const Axis axis = {
        Joined(std::span(setting.path).subspan(1)), setting.origin, {setting.AsOneValue()}};
    REEL_RETURN_IF_ERROR(CheckValues(axis, axis.values));
    REEL_RETURN_IF_ERROR(CheckIsNew(axis, variant.settings));
    variant.settings.push_back(axis);
    return absl::OkStatus();
  }

  const RunConfig& base_;
  const BranchFactories& branches_;
  const LossFactories& losses_;
  std::vector<Variant> variants_;
  std::map<std::string, size_t> places_of_variants_;
  std::vector<Axis> grid_;
  std::vector<Axis> random_;
};

struct SweepFile {
  RunConfig run;
  SweepConfig sweep;

  void Declare(Keys keys) {
    run.Declare(keys);
    sweep.Declare(keys);
  }

  absl::Status Read(const std::filesystem::path& path, const std::vector<std::string>& overrides) {
    ConfigSchema schema(*this);
    // A base takes the place of the starter recipe.
    if (!path.empty() || sweep.base.empty())
      REEL_RETURN_IF_ERROR(internal::ReadRecipe(path, schema));
    UpgradeIfStored(schema, run);
    return schema.OverrideEach(overrides);
  }
};

}  // namespace

std::string Trial::Label() const {
  const std::string keys = absl::StrJoin(values, " ", absl::PairFormatter("="));
  const std::string label = Text(variant, variant.empty() || keys.empty() ? "" : ", ", keys);
  return label.empty() ? "the config as it is" : label;
}

void StopRule::Declare(Keys keys) {
  keys.Add("share", share, {0, 1},
           "Stops a trial that ranks in this bottom share of the finished trials at the same "
           "stage; 0 stops none.");
  keys.Add("after", after, {0, 1}, "The share of its epochs that a trial gets in any case.");
  keys.Add("peers", peers, {1}, "How many trials must have finished before any is given up.");
}

absl::StatusOr<SearchSpace> ReadSearchSpace(const std::filesystem::path& path,
                                            const std::vector<std::string>& overrides,
                                            const BranchFactories& branches,
                                            const LossFactories& losses) {
  SweepFile file = {.run = BlankConfig(branches, losses)};
  REEL_RETURN_IF_ERROR(file.Read(path, overrides));
  if (const std::string base = file.sweep.base; !base.empty()) {
    file = {.run = BlankConfig(branches, losses), .sweep = {.base = base}};
    REEL_RETURN_IF_ERROR(internal::At("sweep.base", ConfigSchema(file.run).ReadFile(base)));
    REEL_RETURN_IF_ERROR(file.Read(path, overrides));
  }
  SweepConfig& sweep = file.sweep;
  REEL_RETURN_IF_ERROR(ConfigSchema(sweep).Validate());
  if (sweep.variants.empty() && sweep.grid.empty() && sweep.random.empty() && sweep.seeds.empty()) {
    return BadInput(path.empty() ? "" : path.string() + ": ",
                    "there is nothing to search; set sweep.grid, sweep.random, sweep.variants or "
                    "sweep.seeds, as in sweep.grid.train.lr=1e-3,4e-3");
  }

  SpaceBuilder builder(file.run, branches, losses);
  REEL_RETURN_IF_ERROR(builder.Add(sweep));
  SearchSpace space = {.base = file.run, .seeds = sweep.seeds, .stop = sweep.stop};
  if (space.seeds.empty()) space.seeds = {file.run.train.seed};
  REEL_ASSIGN_OR_RETURN(space.trials, builder.Trials(sweep));
  // Some combinations may be impossible, but if all are, the fault is the file's.
  if (std::ranges::none_of(space.trials,
                           [](const Trial& trial) { return Validate(trial.config).ok(); }))
    return internal::At("no trial can run", Validate(space.trials.front().config));
  return space;
}

std::string SweepKeysAsMarkdown() {
  SweepConfig sweep;
  return ConfigSchema(sweep).ToMarkdown();
}

}  // namespace reel
