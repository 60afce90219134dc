#include <algorithm>
#include <filesystem>
#include <iostream>

#include "reel/cli/arguments.h"
#include "reel/cli/commands.h"
#include "reel/cli/output.h"
#include "reel/data/internal/column_names.h"
#include "reel/data/internal/time_column.h"
#include "reel/data/item_file.h"
#include "reel/serve/model.h"
#include "reel/train/run.h"

namespace reel::cli {
namespace {

namespace fs = std::filesystem;
using internal::BadInput;
using Ids = std::vector<std::string>;

// The keys that `recommend` takes. `auto` keeps what the model file says.
struct RecommendConfig {
  std::string device = "auto";
  std::optional<DType> precision;
  int64_t threads = 0;
  LogSource data;
  Toggle exclude_seen = Toggle::kAuto;
  TitleSource titles;

  void Declare(Keys keys) {
    keys.Add("device", device, "");
    keys.Choose("precision", precision,
                {{"auto", std::nullopt}, {"bf16", DType::kBF16}, {"f32", DType::kF32}}, "");
    keys.Add("threads", threads, {0, 1024}, "");
    data.Declare(keys.Section("data"));
    keys.Section("data").Add("exclude_seen", exclude_seen, "");
    titles.Declare(keys.Section("titles"));
    keys.Check("data.path", [this] { return data.paths.empty(); }, "the log is given by --input");
  }
};

bool AreSameFiles(const Ids& a, const Ids& b) {
  return std::ranges::equal(a, b, [](const std::string& one, const std::string& other) {
    std::error_code error;
    return fs::equivalent(one, other, error);
  });
}

// The run's own files are read with its keys, except for the k-core, which would leave users
// unanswered, and a cache that was made with it. The form of any other file is detected afresh.
RecommendConfig StartingKeys(const std::optional<RunConfig>& run, const Ids& logs,
                             const std::optional<std::string>& titles) {
  RecommendConfig config;
  if (run && AreSameFiles(LogSource{logs}.Files().value_or(Ids()), run->data.paths)) {
    config.data = run->data;
    config.data.paths.clear();
    if (std::exchange(config.data.filter.thinning.k_core, 0) > 0) config.data.cache.clear();
  }
  if (run && titles && AreSameFiles({*titles}, {run->titles.path})) config.titles = run->titles;
  config.titles.path = titles.value_or("");
  return config;
}

// Of the run's keys that chose or ordered its events, and that this log is read without.
void WarnOfLostKeys(LogSource trained, LogSource now) {
  LogSource defaults;
  const auto unset = ConfigSchema(defaults).Values();
  const auto before = ConfigSchema(trained).Values();
  const auto after = ConfigSchema(now).Values();
  std::string lost;
  for (const char* key : {"columns.time", "columns.order", "columns.rating", "columns.event",
                          "filter.min_rating", "filter.events", "filter.collapse_repeats"}) {
    if (before.at(key) != unset.at(key) && after.at(key) == unset.at(key))
      lost += internal::Text(" data.", key, "=", before.at(key));
  }
  if (!lost.empty())
    Warn("the run's log was read with", lost, "; pass those that apply to this one");
}

void WarnOfMissingTitles(const Titles& titles, const std::string& path, const Vocabulary& items) {
  const auto known = std::ranges::count_if(
      titles, [&](const auto& entry) { return items.Find(entry.first).has_value(); });
  if (2 * known < items.size())
    Warn(path, " has titles for only ", known, " of the model's ", items.size(), " items");
}

absl::StatusOr<Model> LoadModel(const fs::path& run, const RecommendConfig& config) {
  ModelOptions options = {.threads = static_cast<int>(config.threads),
                          .precision = config.precision};
  REEL_ASSIGN_OR_RETURN(options.device, FindDevice(config.device));
  if (config.exclude_seen != Toggle::kAuto)
    options.exclude_seen = config.exclude_seen == Toggle::kOn;
  return Model::Load(ModelPathOf(run), options);
}

absl::StatusOr<Ids> Gather(const std::string& flag, const IdLists& given, const Model& model) {
  Ids ids;
  for (const std::string& list : given.lists) {
    // Taken for an unknown id, a file of items to deny would deny none.
    if (std::error_code error; fs::is_regular_file(list, error) && !model.items().Find(list))
      return BadInput(flag, " takes ids, and ", list, " is a file; use ", flag, "-file");
    REEL_ASSIGN_OR_RETURN(const Ids more, SplitIds(flag, list));
    ids.insert(ids.end(), more.begin(), more.end());
  }
  for (const std::string& file : given.files) {
    REEL_ASSIGN_OR_RETURN(const Ids more, ReadItemIds(file));
    if (more.empty()) Warn(file, " holds no ids");
    ids.insert(ids.end(), more.begin(), more.end());
  }
  return ids;
}

absl::StatusOr<Shortlist> ShortlistOf(const RecommendCommand& command, const Model& model) {
  ItemLists lists;
  if (!command.allow.lists.empty() || !command.allow.files.empty()) {
    REEL_ASSIGN_OR_RETURN(lists.allow, Gather("--allow", command.allow, model));
  }
  REEL_ASSIGN_OR_RETURN(lists.deny, Gather("--deny", command.deny, model));
  Shortlist among(model.items(), lists);
  if (!among.unknown().empty())
    Warn("the model does not know ", among.unknown().size(),
         " of the ids to allow or deny: ", internal::Listed(among.unknown()));
  if (!among.has_all() && among.items().empty()) Warn("the lists leave no item to recommend");
  return among;
}

absl::StatusOr<std::optional<int64_t>> RequestTime(const std::optional<std::string>& at,
                                                   const Model& model) {
  if (!at) return std::nullopt;
  REEL_ASSIGN_OR_RETURN(const int64_t seconds, internal::ParseTime("--at", *at));
  if (model.config().time_anchor != TimeAnchor::kRequest)
    return BadInput(
        "--at has no effect unless the model was trained with model.time.anchor=request");
  return seconds;
}

// What the answers to all users share.
struct Answering {
  const Model& model;
  int64_t k;
  std::optional<int64_t> time;
  Shortlist among;
  RecommendationPrinter printer;
};

absl::Status CheckRequestTime(std::optional<int64_t> time, std::optional<int64_t> latest_event,
                              const char* without_times) {
  if (time && !latest_event) return BadInput("--at ", without_times);
  if (time && time < latest_event)
    Warn("--at lies before some events; their users' requests count as coming at once");
  return absl::OkStatus();
}

absl::Status AnswerHistory(const Answering& answering, const std::string& history,
                           const std::optional<std::string>& times) {
  Request request = {.time = answering.time};
  REEL_ASSIGN_OR_RETURN(request.history, SplitIds("--history", history));
  REEL_ASSIGN_OR_RETURN(const Ids texts, SplitIds("--times", times.value_or("")));
  for (const std::string& text : texts) {
    REEL_ASSIGN_OR_RETURN(request.times.emplace_back(), internal::ParseTime("--times", text));
  }
  if (times && (texts.size() != request.history.size() || !std::ranges::is_sorted(request.times)))
    return BadInput("--times must give a time for each of the ", request.history.size(),
                    " items of --history, oldest first");
  if (!request.history.empty()) {
    REEL_RETURN_IF_ERROR(CheckRequestTime(
        request.time, texts.empty() ? std::nullopt : std::optional(request.times.back()),
        "needs the times of the history; pass --times"));
  }
  if (!times && request.history.size() > 1 && answering.model.config().time_anchor)
    Warn("the model was trained with times; without --times, these events count as simultaneous");
  for (const std::string& id : request.history) {
    if (!answering.model.items().Find(id))
      Warn("skipped ", internal::Quoted(id), ", which the model does not know");
  }
  const Recommendation answer = answering.model.Answer(request, answering.k, answering.among);
  if (answer.by_popularity)
    Warn("the history ", request.history.empty() ? "is empty" : "has no known item",
         ", so these are the most popular items");
  answering.printer.PrintHeader();
  answering.printer.Print("", answer);
  return absl::OkStatus();
}

absl::Status AnswerLog(const Answering& answering, const LogSource& source, int64_t threads) {
  const Model& model = answering.model;
  LogReading reading;
  REEL_ASSIGN_OR_RETURN(Log log, ReadLog(source, reading, threads));
  const auto range = log.time_range();
  REEL_RETURN_IF_ERROR(CheckRequestTime(answering.time,
                                        range ? std::optional(range->second) : std::nullopt,
                                        "has no effect on a log without times"));
  PrintReading(source, log, reading);
  log = std::move(log).WithItems(model.items());
  for (const std::string& caveat : model.CaveatsOn(log)) Warn(caveat);

  // Users are answered a group at a time, which bounds memory whatever k is.
  constexpr int64_t kItemsPerGroup = 1 << 20;
  const int64_t group =
      std::max<int64_t>(kItemsPerGroup / std::min<int64_t>(answering.k, model.items().size()), 1);
  int64_t cold_users = 0;
  answering.printer.PrintHeader();
  for (int32_t user = 0; user < log.users().size() && std::cout;) {
    std::vector<History> histories(std::min<int64_t>(group, log.users().size() - user));
    for (int32_t i = 0; i < std::ssize(histories); ++i) {
      histories[i] = log.history(user + i);
      histories[i].request_time = answering.time;
    }
    for (const Recommendation& answer :
         model.RecommendEach(histories, answering.k, answering.among)) {
      answering.printer.Print(log.users()[user++], answer);
      cold_users += answer.by_popularity ? 1 : 0;
    }
  }
  if (cold_users > 0) {
    Warn("gave the most popular items to ", cold_users, " of ", log.users().size(),
         " users, who have no known item");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RecommendCommand::Run() const {
  const Arguments arguments(words, input, !input.empty());
  if (!arguments.config.empty() || (input.empty() && !arguments.logs.empty()))
    return BadInput(
        "command line: expected key=value, got ",
        internal::Quoted(arguments.config.empty() ? arguments.logs[0] : arguments.config),
        "; ids in a list need commas between");
  // A model file is all that this needs, so a config that is absent or broken is no fault.
  const absl::StatusOr<RunConfig> read = ReadRunConfig(fs::path(run) / kConfigFile);
  const std::optional<RunConfig> trained = read.ok() ? std::optional(*read) : std::nullopt;
  REEL_ASSIGN_OR_RETURN(
      RecommendConfig config,
      WithOverrides(StartingKeys(trained, arguments.logs, titles), arguments.overrides));
  REEL_ASSIGN_OR_RETURN(const Model model, LoadModel(run, config));

  Answering answering = {.model = model, .k = k};
  REEL_ASSIGN_OR_RETURN(answering.time, RequestTime(at, model));
  REEL_ASSIGN_OR_RETURN(answering.among, ShortlistOf(*this, model));
  if (!config.titles.path.empty()) {
    REEL_ASSIGN_OR_RETURN(Titles found, ReadTitles(config.titles));
    WarnOfMissingTitles(found, config.titles.path, model.items());
    answering.printer.titles = std::move(found);
  }
  if (input.empty()) return AnswerHistory(answering, history, times);
  config.data.paths = arguments.logs;
  if (trained) WarnOfLostKeys(trained->data, config.data);
  return AnswerLog(answering, config.data, config.threads);
}

}  // namespace reel::cli
