#include "reel/train/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>

#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"
#include "reel/serve/model_file.h"
#include "reel/train/searchable_keys.h"
#include "reel/train/starter_recipe.h"

namespace reel {
namespace {

void SetAsInFormat1(RunConfig& config) {
  config.visits = config.model.repeats = Toggle::kOff;
  config.data.filter.keep_returns = true;
  config.split.frozen = false;
  config.train.refit = false;
}

absl::Status ReadInto(RunConfig& config, ConfigSchema& schema, const std::filesystem::path& path,
                      const std::vector<std::string>& overrides) {
  schema.keys().Refuse("sweep", "a config with a sweep section is for `reel sweep`");
  REEL_RETURN_IF_ERROR(internal::ReadRecipe(path, schema));
  UpgradeIfStored(schema, config);
  REEL_RETURN_IF_ERROR(schema.OverrideEach(overrides));
  internal::CloseKeys(overrides, config.search.keys);
  return schema.Validate();
}

}  // namespace

void GroupConfig::Declare(Keys keys) {
  keys.Add("match", match, "");
  keys.Add("lr_scale", lr_scale, {0, 1e6}, "");
  keys.Add("weight_decay", weight_decay, "");
  keys.Check("match", [this] { return !match.empty(); }, "it must name some parameters",
             {"lr_scale", "weight_decay"});
  keys.Check(
      "weight_decay", [this] { return weight_decay.value_or(0) >= 0; }, "it must not be negative");
}

void TrainConfig::Declare(Keys keys) {
  keys.Add("epochs", epochs, {1, 1'000'000}, "Passes over the log.");
  keys.Add("batch_tokens", batch_tokens, {1, 1 << 24},
           "Events or visits in a batch; at least `model.max_len`.");
  keys.Add(
      "accumulate", accumulate, {1, 256},
      "How many batches each rank takes in a step. Their gradients add up, so a step acts as one "
      "large batch in the memory of a small one.");
  keys.Add("lr", lr, {}, "AdamW's learning rate, before warm-up and decay.");
  keys.Add("warmup", warmup, {0, 1},
           "The share of all tokens over which the learning rate rises from 0.");
  keys.Choose("schedule", constant_rate, {{"cosine", false}, {"constant", true}},
              "Whether the learning rate falls to 0 along a half cosine, or stays.");
  keys.Add("beta2", beta2, {0, 0.99999}, "AdamW's decay rate for its mean of squared gradients.");
  keys.Add("weight_decay", weight_decay, {0, 100}, "AdamW's weight decay, on matrices and tables.");
  keys.Add(
      "clip_norm", clip_norm, {},
      "Scales a step's gradients down so that their joint norm is at most this; 0 never does.");
  keys.Add("freeze", freeze,
           "Parameters that are not trained, by their names in the model file or those of modules "
           "above them, as in `items` or `blocks.*.conv`.");
  keys.AddSections("groups", groups,
                   "Parameters that train at their own pace. `match` lists them as `train.freeze` "
                   "does, `lr_scale` multiplies `train.lr`, and `weight_decay` replaces "
                   "`train.weight_decay`.");
  keys.Choose("crops", latest_only, {{"random", false}, {"latest", true}},
              "`random` trains on stretches drawn from anywhere in each history; `latest` only on "
              "its last `model.max_len` events.");
  keys.Add("recency", recency, {0, 1e9},
           "Gives recent events more weight in the loss. With 50, about the last 50 of each user "
           "count extra; 0 weighs all alike.");
  keys.Add("half_life", half_life, {0, 1000},
           "Gives the log's recent past more weight, in the loss and in `model.prior`. With 0.25, "
           "a weight halves with each quarter of the events that came later; 0 weighs all alike.");
  keys.Add("seed", seed, {}, "Decides the initial weights, the crops and the dropout.");
  Keys course = keys.Affecting(Affects::kCourse);
  Keys speed = keys.Affecting(Affects::kSpeed);
  course.Add("eval_every", eval_every, {1},
             "Epochs between validations. The last epoch is always validated.");
  course.Add("patience", patience, {},
             "Stops early after this many validations in a row without a new best; 0 never does.");
  speed.Add("checkpoint_every", checkpoint_every, {},
            "Seconds between checkpoints, or ten times what the last one took if that is more; 0 "
            "saves one after every step.");
  course.Add("init_from", init_from,
             "A run's directory or a model file, whose weights this run starts from.");
  course.Add("refit", refit,
             "After measuring a model, trains the one that is shipped on every event, the held-out "
             "ones too.");
  keys.Affecting(Affects::kRounding)
      .Add("recompute", recompute,
           "Saves memory by running each branch again in the backward pass, instead of keeping its "
           "activations.");
  speed.Add("graph", graph, "Replays each step on a GPU as one CUDA graph. It changes no result.");
}

void SearchConfig::Declare(Keys section) {
  section.Add("keys", keys,
              "The keys that Reel chooses for the log. Without a config file: all that it can "
              "choose and you have not set.");
  section.Add("budget", budget, {0, 1e9},
              "The work that a run with a search may take, in units of about a second on two cores "
              "or on an H100. It is counted, not timed. 0 goes by the size of the log.");
  const std::vector<std::string> known = internal::SearchableKeys();
  section.Check(
      "keys",
      [=, this] {
        return std::ranges::all_of(
            keys, [&](const std::string& key) { return std::ranges::count(known, key) > 0; });
      },
      "the search can choose only " + absl::StrJoin(known, ", "));
}

double LearningRate(const TrainConfig& config, double done) {
  const double rising = done < config.warmup ? done / config.warmup : 1;
  const double falling = config.constant_rate ? 1 : (1 + std::cos(std::numbers::pi * done)) / 2;
  return config.lr * std::min(rising, falling);
}

void RunConfig::Declare(Keys keys) {
  Keys files = keys.Affecting(Affects::kOutput);
  Keys place = keys.Affecting(Affects::kPlace);
  const Keys targets = keys.Affecting(Affects::kTargets);
  files.Add("output", output, "The run's directory.");
  place.Add("device", device, "`cpu`, `cuda`, `cuda:N`, or `auto` for a GPU where there is one.");
  DeclarePrecision(keys, precision);
  place.Add("threads", threads, {0, 1024},
            "CPU threads of each rank; 0 takes `OMP_NUM_THREADS`, or else its share of the cores "
            "that it may use.");
  data.Declare(keys.Section("data"));
  split.Declare(targets.Section("data").Section("split"));
  targets.Section("data").Add(
      "exclude_seen", exclude_seen,
      "Leaves a user's earlier items out of evaluation and recommendation. `auto` "
      "does where under 1% of training events are repeats, not counting doubled rows or one bot.");
  keys.Affecting(Affects::kShape)
      .Section("data")
      .Add("visits", visits,
           "Takes a user's events at one time as a set, and the next such visit as the target. "
           "`auto` does where 2% of the events share their time with the one before, 5% of the "
           "users "
           "come back, and no column gives their order.");
  items.Declare(keys.Section("items"), TableAbout::kItems);
  users.Declare(keys.Section("users"), TableAbout::kUsers);
  titles.Declare(files.Section("titles"));
  model.Declare(keys.Section("model"));
  model.rank.Declare(keys.Section("rank"));
  loss.Declare(keys.Section("loss"));
  keys.Section("loss").Choose(
      "softmax", sampled,
      {{"auto", Toggle::kAuto}, {"full", Toggle::kOff}, {"sampled", Toggle::kOn}},
      "Whether training scores every item, or a sample. `auto` samples above 50,000 items, or if "
      "`loss.negatives.count` is set.");
  negatives.Declare(keys.Section("loss").Section("negatives"));
  loss.parts.Declare(keys.Section("loss"));
  train.Declare(keys.Section("train"));
  search.Declare(keys.Section("search"));
  Keys evaluation = targets.Section("evaluation");
  evaluation.Add("cutoffs", cutoffs, {1, 1'000'000'000}, "The k of HR, NDCG, MRR and any recall.");
  evaluation.Add(
      "metric", metric,
      "The validation metric that chooses the epoch, stops early and ranks a sweep, as in "
      "`hr@50` or `liked/auc`. `auto` is the labels' log loss, or without labels NDCG or "
      "recall at the first cut-off.");
  evaluation.Add(
      "validation_users", validation_users, {},
      "Where more users have a validation target, a fixed sample of this many is scored; "
      "0 scores all.");
  evaluation.Add("test_users", test_users, {},
                 "The most users that the test scores, as a fixed sample; 0 scores all.");

  keys.Check("output", [this] { return !output.empty(); }, "it must name a directory");
  keys.Check(
      "device", [this] { return device == "auto" || Device::Parse(device); },
      "it must be auto, cpu, cuda or cuda:N");
  keys.Check("train.batch_tokens", [this] { return train.batch_tokens >= model.max_len; },
             "it must be at least model.max_len", {"model.max_len"});
  keys.Check(
      "loss.terms",
      [this] {
        return std::ranges::count(loss.terms, "per_event") == 0 || sampled == Toggle::kOff;
      },
      "per_event needs loss.softmax=full");
  keys.Check("evaluation.cutoffs", [this] { return !cutoffs.empty(); }, "it must not be empty");
  keys.Check(
      "evaluation.metric",
      [this] {
        return metric == "auto" || cutoffs.empty() ||
               BlankMetrics().Deciding().Key() == absl::AsciiStrToLower(metric);
      },
      "it must be auto or a metric of this run: hr@K, ndcg@K, mrr@K or with a horizon recall@K, "
      "for a "
      "K of evaluation.cutoffs; or LABEL/auc, LABEL/user_auc or LABEL/log_loss");
}

Metrics RunConfig::ValidationMetrics(const Metrics& next_item,
                                     std::span<const LabelFigures> labels) const {
  Metrics metrics = WithLabels(next_item, model.rank.LabelNames(), labels);
  if (!labels.empty()) metrics.deciding = metrics.all.size() - 1;
  const auto named = std::ranges::find(metrics.all, absl::AsciiStrToLower(metric), &Metric::Key);
  if (named != metrics.all.end()) metrics.deciding = named - metrics.all.begin();
  return metrics;
}

Metrics RunConfig::BlankMetrics() const {
  return ValidationMetrics(Summarize({}, {cutoffs, split.horizon}),
                           std::vector<LabelFigures>(model.rank.labels.size()));
}

RunConfig AsInFormat1(RunConfig config) {
  SetAsInFormat1(config);
  return config;
}

void UpgradeIfStored(const ConfigSchema& schema, RunConfig& config) {
  // It had 78, of which its user may have deleted a few.
  constexpr int64_t kKeysOfStoredConfig = 70;
  const std::vector<std::string> given = schema.Given();
  if (std::ssize(given) < kKeysOfStoredConfig || std::ranges::count(given, "search.budget") > 0)
    return;
  // Any of today's keys that the user has added stays.
  const std::map<std::string, std::string> values = schema.Values();
  SetAsInFormat1(config);
  ConfigSchema upgraded(config);
  for (const auto& [key, value] : upgraded.Values()) {
    if (value != values.at(key) && std::ranges::count(given, key) > 0)
      upgraded.Override(key + "=" + values.at(key)).IgnoreError();
  }
}

RunConfig BlankConfig(const BranchFactories& branches, const LossFactories& losses) {
  RunConfig config;
  // Defaults that break a part's own rules are reported when the config is validated.
  AdoptKeys("model", branches, config.model.parts).IgnoreError();
  AdoptKeys("loss", losses, config.loss.parts).IgnoreError();
  return config;
}

absl::Status SettleParts(RunConfig& config, const BranchFactories& branches,
                         const LossFactories& losses) {
  REEL_RETURN_IF_ERROR(SettleBranches(config.model, branches));
  return SettleLosses(config.loss, losses);
}

absl::StatusOr<RunConfig> ReadRunConfig(const std::filesystem::path& path,
                                        const std::vector<std::string>& overrides,
                                        const BranchFactories& branches,
                                        const LossFactories& losses) {
  RunConfig config = BlankConfig(branches, losses);
  ConfigSchema schema(config);
  schema.keys().Check(
      "model.branches", [&] { return CheckBranches(config.model, branches).ok(); },
      "the only branches are " + NamesOf(branches));
  schema.keys().Check(
      "loss.terms", [&] { return CheckLosses(config.loss, losses).ok(); },
      internal::Text("the only terms are ", LossConfig::kNextItem, ", ", NamesOf(losses)));
  REEL_RETURN_IF_ERROR(ReadInto(config, schema, path, overrides));
  return config;
}

absl::StatusOr<RunConfig> ReadStoredConfig(const std::filesystem::path& path,
                                           const std::vector<std::string>& overrides) {
  RunConfig config;
  ConfigSchema schema(config);
  schema.KeepUnknownParts();
  REEL_RETURN_IF_ERROR(ReadInto(config, schema, path, overrides));
  return config;
}

absl::StatusOr<RunConfig> ConfigToSearch(const std::vector<std::string>& overrides,
                                         const BranchFactories& branches,
                                         const LossFactories& losses) {
  std::vector<std::string> all = overrides;
  all.insert(all.begin(), "search.keys=" + absl::StrJoin(internal::SearchableKeys(), ","));
  return ReadRunConfig("", all, branches, losses);
}

absl::Status Validate(RunConfig config) { return ConfigSchema(config).Validate(); }

absl::StatusOr<Device> FindDevice(const std::string& name, int local_rank) {
  std::optional<Device> device = Device::Parse(name);
  if (!device)
    return internal::BadInput(internal::Quoted(name), " is not auto, cpu, cuda or cuda:N");
  if (const std::string obstacle = device->WhyUnavailable(); !obstacle.empty()) {
    return internal::BadInput("cannot use device ", name, ": ", obstacle);
  }
  if (device->is_cuda() && name.find(':') == std::string::npos) {
    // A scheduler may show each rank only its own.
    int gpus = 1;
    while (gpus <= local_rank && Device::Cuda(gpus).available()) ++gpus;
    device = Device::Cuda(local_rank % gpus);
  }
  return *device;
}

absl::StatusOr<Log> ReadLogAndTables(const RunConfig& config, LogReading& reading,
                                     int64_t threads) {
  REEL_ASSIGN_OR_RETURN(const LogSource source,
                        WithLabelColumns(config.data, config.model.rank.labels));
  REEL_ASSIGN_OR_RETURN(Log log, ReadLog(source, reading, threads));
  return WithTables(std::move(log), config.items, config.users, reading);
}

absl::StatusOr<Split> SplitFor(const RunConfig& config, const Log& log) {
  const std::string& order = config.data.columns.order;
  const bool visits = config.visits == Toggle::kAuto
                          ? (order.empty() || order == "none") && HasVisits(log)
                          : config.visits == Toggle::kOn;
  return SplitLog(log, config.split, {visits}, config.data.targets);
}

RunConfig Resolve(RunConfig config, const Split& split) {
  constexpr double kRareRepeats = 0.01;
  config.model.visits = split.pace().visits;
  config.visits = config.model.visits ? Toggle::kOn : Toggle::kOff;
  if (config.exclude_seen == Toggle::kAuto) {
    config.exclude_seen = split.TrainingRepeatRate() < kRareRepeats ? Toggle::kOn : Toggle::kOff;
  }
  if (config.loss.exclude_seen == Toggle::kAuto) config.loss.exclude_seen = config.exclude_seen;
  if (config.model.repeats == Toggle::kAuto) {
    // No other loss trains the term for repeats.
    const bool wanted = config.exclude_seen == Toggle::kOff && config.loss.has_next_item();
    config.model.repeats = wanted ? Toggle::kOn : Toggle::kOff;
  }
  if (config.sampled == Toggle::kAuto) {
    constexpr int64_t kMostItemsInFull = 50'000;
    const bool samples =
        config.negatives.count > 0 || split.log().items().size() > kMostItemsInFull;
    config.sampled = samples ? Toggle::kOn : Toggle::kOff;
  }
  if (config.sampled == Toggle::kOn && config.negatives.count == 0)
    config.negatives.count = NegativesConfig::kUsualCount;
  if (!split.log().has_times()) config.model.time_anchor = std::nullopt;
  const LogArrays& log = split.log().arrays();
  if (!config.items.path.empty()) config.items.features = log.item_table.kinds();
  if (!config.users.path.empty()) config.users.features = log.user_table.kinds();
  return config;
}

}  // namespace reel
