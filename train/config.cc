#include "reel/train/config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "reel/core/internal/status.h"
#include "reel/serve/model_file.h"
#include "reel/train/starter_recipe.h"

namespace reel {

void TrainConfig::Declare(Keys keys) {
  keys.Add("epochs", epochs, {1, 1'000'000}, "Passes over the log.");
  keys.Add("batch_tokens", batch_tokens, {1, 1 << 24},
           "Events in a step, for each rank; at least `model.max_len`.");
  keys.Add("lr", lr, {}, "AdamW's learning rate, before warm-up and decay.");
  keys.Add("warmup", warmup, {0, 1},
           "The share of all tokens over which the learning rate rises from 0.");
  keys.Choose("schedule", constant_rate, {{"cosine", false}, {"constant", true}},
              "Whether the learning rate falls to 0 along a half cosine, or stays.");
  keys.Add("beta2", beta2, {0, 0.99999}, "AdamW's decay rate for its mean of squared gradients.");
  keys.Add("weight_decay", weight_decay, {0, 100}, "AdamW's weight decay, on matrices and tables.");
  keys.Choose("crops", latest_only, {{"random", false}, {"latest", true}},
              "`random` trains on stretches drawn from anywhere in each history; `latest` only on "
              "its last `model.max_len` events.");
  keys.Add("recency", recency, {0, 1e9},
           "Gives recent events more weight in the loss. With 50, about the last 50 of each user "
           "count extra; 0 weighs all alike.");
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
  speed.Add("graph", graph, "Replays each step on a GPU as one CUDA graph. It changes no result.");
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
  titles.Declare(files.Section("titles"));
  model.Declare(keys.Section("model"));
  loss.Declare(keys.Section("loss"));
  keys.Section("loss").Choose(
      "softmax", sampled,
      {{"auto", Toggle::kAuto}, {"full", Toggle::kOff}, {"sampled", Toggle::kOn}},
      "Whether training scores every item, or a sample. `auto` samples above 50,000 items, or if "
      "`loss.negatives.count` is set.");
  negatives.Declare(keys.Section("loss").Section("negatives"));
  train.Declare(keys.Section("train"));
  Keys evaluation = targets.Section("evaluation");
  evaluation.Add(
      "cutoffs", cutoffs, {1, 1'000'000'000},
      "The k of HR, NDCG, MRR and any recall. Validation at the first chooses the epoch.");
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
  keys.Check("evaluation.cutoffs", [this] { return !cutoffs.empty(); }, "it must not be empty");
}

absl::StatusOr<RunConfig> ReadRunConfig(const std::filesystem::path& path,
                                        const std::vector<std::string>& overrides,
                                        const BranchFactories& branches) {
  RunConfig config;
  ConfigSchema schema(config);
  schema.keys().Refuse("sweep", "a config with a sweep section is for `reel sweep`");
  schema.keys().Check(
      "model.branches", [&] { return CheckBranches(config.model, branches).ok(); },
      "the only branches are " + NamesOf(branches));
  REEL_RETURN_IF_ERROR(internal::ReadRecipe(path, schema));
  REEL_RETURN_IF_ERROR(schema.OverrideEach(overrides));
  REEL_RETURN_IF_ERROR(schema.Validate());
  return config;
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

RunConfig Resolve(RunConfig config, const Split& split) {
  constexpr double kRareRepeats = 0.01;
  if (config.exclude_seen == Toggle::kAuto) {
    config.exclude_seen = split.TrainingRepeatRate() < kRareRepeats ? Toggle::kOn : Toggle::kOff;
  }
  if (config.loss.exclude_seen == Toggle::kAuto) config.loss.exclude_seen = config.exclude_seen;
  if (config.sampled == Toggle::kAuto) {
    constexpr int64_t kMostItemsInFull = 50'000;
    const bool samples =
        config.negatives.count > 0 || split.log().items().size() > kMostItemsInFull;
    config.sampled = samples ? Toggle::kOn : Toggle::kOff;
  }
  if (config.sampled == Toggle::kOn && config.negatives.count == 0)
    config.negatives.count = NegativesConfig::kUsualCount;
  if (!split.log().has_times()) config.model.time_anchor = std::nullopt;
  return config;
}

}  // namespace reel
