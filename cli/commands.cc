#include "reel/cli/commands.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <fstream>
#include <iostream>
#include <sstream>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <unistd.h>

#include "reel/cli/output.h"
#include "reel/cli/progress.h"
#include "reel/core/internal/status.h"
#include "reel/data/internal/timestamp.h"
#include "reel/data/synthetic.h"
#include "reel/serve/model.h"
#include "reel/train/run.h"

namespace reel::cli {
namespace {

// When this process started, which is before main by the time that it took to load its libraries.
std::chrono::steady_clock::time_point ProcessStart() {
  constexpr int kFieldsBetweenNameAndStart = 19;
  const auto now = std::chrono::steady_clock::now();
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat);
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  for (int i = 0; i < kFieldsBetweenNameAndStart; ++i) fields >> stat;
  double ticks = 0;
  timespec uptime{};
  if (!(fields >> ticks) || clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return now;
  const auto since_boot =
      std::chrono::seconds(uptime.tv_sec) + std::chrono::nanoseconds(uptime.tv_nsec);
  const std::chrono::duration<double> start(ticks / static_cast<double>(sysconf(_SC_CLK_TCK)));
  return now - std::chrono::duration_cast<std::chrono::nanoseconds>(since_boot - start);
}

template <typename Config>
absl::StatusOr<Config> ReadOverrides(const std::vector<std::string>& overrides) {
  Config config;
  ConfigSchema schema(config);
  for (const std::string& assignment : overrides) REEL_RETURN_IF_ERROR(schema.Override(assignment));
  REEL_RETURN_IF_ERROR(schema.Validate());
  return config;
}

// The keys that `recommend` takes. They start from their defaults, not from the run's config, so
// that the form of --input is detected afresh; `auto` keeps what the model file says.
struct RecommendConfig {
  std::string device = "auto";
  std::optional<DType> precision;
  int64_t threads = 0;
  LogSource data;
  Toggle exclude_seen = Toggle::kAuto;

  void Declare(Keys keys) {
    keys.Add("device", device, "");
    keys.Choose("precision", precision,
                {{"auto", std::nullopt}, {"bf16", DType::kBF16}, {"f32", DType::kF32}}, "");
    keys.Add("threads", threads, {0, 1024}, "");
    data.Declare(keys.Section("data"));
    keys.Section("data").Add("exclude_seen", exclude_seen, "");
    keys.Check("data.path", [this] { return data.path.empty(); }, "the log is given by --input");
  }
};

void RecommendForHistory(const Model& model, const std::string& list, int64_t k) {
  std::vector<std::string> history = absl::StrSplit(list, ',', absl::SkipWhitespace());
  for (std::string& id : history) {
    absl::StripAsciiWhitespace(&id);
    if (!model.items().Find(id))
      Warn("skipped ", internal::Quoted(id), ", which the model does not know");
  }
  const Recommendation answer = model.Recommend(history, k);
  if (answer.by_popularity)
    Warn("the history has no known item, so these are the most popular ones");
  std::cout << kRecommendationHeader;
  PrintRecommendation("", answer);
}

absl::StatusOr<std::optional<int64_t>> RequestTime(const std::optional<std::string>& at,
                                                   const Model& model, const Log& log) {
  if (!at) return std::nullopt;
  const std::optional<internal::ParsedTime> parsed = internal::ParseTime(*at);
  if (!parsed)
    return internal::BadInput("--at: ", internal::Quoted(*at),
                              " is neither a Unix time nor an ISO 8601 date");
  if (model.config().time_anchor != TimeAnchor::kRequest)
    return internal::BadInput(
        "--at has no effect unless the model was trained with model.time.anchor=request");
  const auto range = log.time_range();
  if (!range) return internal::BadInput("--at has no effect on a log without times");
  const int64_t seconds = parsed->time.ticks / parsed->ticks_per_second;
  if (seconds < range->second)
    Warn("--at lies before some events; their users' requests count as coming at once");
  return seconds;
}

void RecommendForLog(const Model& model, const Log& log, int64_t k,
                     std::optional<int64_t> request_time) {
  // Users are answered a group at a time, which bounds memory whatever k is.
  constexpr int64_t kItemsPerGroup = 1 << 20;
  const int64_t group =
      std::max<int64_t>(kItemsPerGroup / std::min<int64_t>(k, model.items().size()), 1);
  for (const std::string& caveat : model.CaveatsOn(log)) Warn(caveat);
  int64_t cold_users = 0;
  std::cout << kRecommendationHeader;
  for (int32_t user = 0; user < log.users().size();) {
    std::vector<History> histories(std::min<int64_t>(group, log.users().size() - user));
    for (int32_t i = 0; i < std::ssize(histories); ++i) {
      histories[i] = log.history(user + i);
      histories[i].request_time = request_time;
    }
    for (const Recommendation& answer : model.RecommendEach(histories, k)) {
      PrintRecommendation(log.users()[user++], answer);
      cold_users += answer.by_popularity ? 1 : 0;
    }
  }
  if (cold_users > 0) {
    Warn("gave the most popular items to ", cold_users, " of ", log.users().size(),
         " users, who have no known item");
  }
}

}  // namespace

absl::Status TrainCommand::Run() const {
  REEL_ASSIGN_OR_RETURN(const RunConfig run, ReadRunConfig(config, overrides));
  ProgressDisplay display;
  const TrainOptions options = {
      .on_start = [&](const TrainingStart& start) { return display.Start(start); },
      .on_progress = [&](const TrainingProgress& now) { return display.Update(now); },
      .profile = profile,
      .started = ProcessStart()};
  REEL_ASSIGN_OR_RETURN(
      const RunReport report,
      TrainRun(run, overwrite ? IfExists::kOverwrite : IfExists::kRefuse, options));
  PrintReport(report, run.output);
  return absl::OkStatus();
}

absl::Status EvaluateCommand::Run() const {
  REEL_ASSIGN_OR_RETURN(const Evaluation evaluation, EvaluateRun(run, overrides));
  for (const std::string& caveat : evaluation.caveats) Warn(caveat);
  if (json) {
    std::cout << ToJson(evaluation);
  } else {
    PrintEvaluation(evaluation);
  }
  return absl::OkStatus();
}

absl::Status RecommendCommand::Run() const {
  REEL_ASSIGN_OR_RETURN(RecommendConfig config, ReadOverrides<RecommendConfig>(overrides));
  ModelOptions options = {.threads = static_cast<int>(config.threads),
                          .precision = config.precision};
  REEL_ASSIGN_OR_RETURN(options.device, FindDevice(config.device));
  if (config.exclude_seen != Toggle::kAuto)
    options.exclude_seen = config.exclude_seen == Toggle::kOn;
  REEL_ASSIGN_OR_RETURN(const Model model,
                        Model::Load(std::filesystem::path(run) / kModelFile, options));
  if (!input) {
    RecommendForHistory(model, history, k);
    return absl::OkStatus();
  }
  config.data.path = *input;
  REEL_ASSIGN_OR_RETURN(Log log, ReadLog(config.data));
  REEL_ASSIGN_OR_RETURN(const std::optional<int64_t> request_time, RequestTime(at, model, log));
  RecommendForLog(model, std::move(log).WithItems(model.items()), k, request_time);
  return absl::OkStatus();
}

absl::Status GenerateCommand::Run() const {
  REEL_ASSIGN_OR_RETURN(const SyntheticLogOptions options,
                        ReadOverrides<SyntheticLogOptions>(overrides));
  PrintEvents(GenerateLog(options));
  return absl::OkStatus();
}

absl::Status KeysCommand::Run() {
  RunConfig config;
  std::cout << ConfigSchema(config).ToMarkdown();
  return absl::OkStatus();
}

}  // namespace reel::cli
