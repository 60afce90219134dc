#include "reel/recommend/recommend.h"

#include <algorithm>
#include <tuple>

#include "reel/core/internal/status.h"
#include "reel/data/read_log.h"
#include "reel/recommend/user_lists.h"
#include "reel/train/config.h"
#include "reel/train/model_tables.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using internal::BadInput;
using internal::Text;
using internal::UserLists;
using Ids = std::vector<std::string>;

// The keys that `recommend` takes. `auto` keeps what the model file says.
struct RecommendConfig {
  std::string device = "auto";
  std::optional<DType> precision;
  int64_t threads = 0;
  LogSource data;
  Toggle exclude_seen = Toggle::kAuto;
  TitleSource titles;
  TableSource items;
  TableSource users;
  std::optional<double> new_item_scale;

  void Declare(Keys keys) {
    keys.Add("device", device, "");
    keys.Choose("precision", precision,
                {{"auto", std::nullopt}, {"bf16", DType::kBF16}, {"f32", DType::kF32}}, "");
    keys.Add("threads", threads, {0, 1024}, "");
    data.Declare(keys.Section("data"));
    keys.Section("data").Add("exclude_seen", exclude_seen, "");
    titles.Declare(keys.Section("titles"));
    items.Declare(keys.Section("items"), TableAbout::kItems);
    users.Declare(keys.Section("users"), TableAbout::kUsers);
    keys.Section("model").Add("new_item_scale", new_item_scale, "");
    keys.Check(
        "model.new_item_scale",
        [this] { return new_item_scale.value_or(0) >= 0 && new_item_scale <= 10; },
        "it must be from 0 to 10");
    keys.Check("data.path", [this] { return data.paths.empty(); }, "the log is given by --input");
  }
};

bool AreSameFiles(const Ids& a, const Ids& b) {
  return std::ranges::equal(a, b, [](const std::string& one, const std::string& other) {
    std::error_code error;
    return fs::equivalent(one, other, error);
  });
}

// Every log is read by the model's rules. The run's own files have its keys of form too, and its
// cache, which holds what those rules give unless it was made with a k-core.
RecommendConfig StartingKeys(const std::optional<RunConfig>& run,
                             const std::optional<LogRules>& rules, const Ids& logs,
                             const std::optional<std::string>& titles) {
  RecommendConfig config;
  // A model of the first release has none, but its run's config tells some.
  if (rules || run) config.data = (rules ? *rules : LogRules::Of(run->data)).Source();
  if (run &&
      AreSameFiles(LogSource{logs}.Files().value_or(Ids()), run->data.Files().value_or(Ids()))) {
    const LogSource& own = run->data;
    LogSource& data = config.data;
    std::tie(data.format, data.encoding, data.delimiter, data.header) =
        std::tie(own.format, own.encoding, own.delimiter, own.header);
    if (!own.cache.empty() && own.filter.thinning.k_core == 0) data = own;
    data.paths.clear();
  }
  if (run && titles && AreSameFiles({*titles}, {run->titles.path}))
    config.titles = run->titles.Beside(run->data.encoding);
  config.titles.path = titles.value_or("");
  return config;
}

// A table is read as the run's own was, if it is that file. A model holds its items but not its
// users, so their table is the run's unless another is given.
void FollowTables(const RunConfig& run, const RecommendConfig& given, RecommendConfig& config) {
  if (AreSameFiles({given.items.path}, {run.items.path})) config.items = run.items;
  if (given.users.path.empty() || AreSameFiles({given.users.path}, {run.users.path}))
    config.users = run.users;
}

absl::StatusOr<Model> ModelOf(StoredModel stored, const RecommendConfig& config,
                              const BranchFactories& branches) {
  ModelOptions options = {.threads = static_cast<int>(config.threads),
                          .precision = config.precision,
                          .branches = branches};
  REEL_ASSIGN_OR_RETURN(options.device, FindDevice(config.device));
  if (config.exclude_seen != Toggle::kAuto)
    options.exclude_seen = config.exclude_seen == Toggle::kOn;
  return Model::From(std::move(stored), options);
}

// What the answers to all users share.
class Answerer {
 public:
  static absl::StatusOr<Answerer> Open(const Ids& logs, const RecommendOptions& options) {
    REEL_ASSIGN_OR_RETURN(const RecommendConfig given,
                          WithOverrides(RecommendConfig(), options.overrides));
    const fs::path model_file = ModelPathOf(options.run);
    REEL_ASSIGN_OR_RETURN(StoredModel stored, ReadModelFile(model_file));
    const std::optional<LogRules> rules = stored.rules;
    // A model file is all that this needs, so a config that is absent or broken is no fault.
    const absl::StatusOr<RunConfig> read = ReadStoredConfig(options.run / kConfigFile);
    const std::optional<RunConfig> trained = read.ok() ? std::optional(*read) : std::nullopt;
    RecommendConfig start = StartingKeys(trained, rules, logs, options.titles);
    if (trained) FollowTables(*trained, given, start);
    REEL_ASSIGN_OR_RETURN(RecommendConfig config, WithOverrides(start, options.overrides));
    config.data.paths = logs;
    if (!given.users.path.empty() && (logs.empty() || stored.features.users.empty()))
      return BadInput("--users has no effect without --input and a model that was trained with it");
    TableReading newer;
    if (!config.items.path.empty()) {
      REEL_ASSIGN_OR_RETURN(newer, AddItemsFrom(config.items, stored));
    }
    stored.config.new_item_scale = config.new_item_scale.value_or(stored.config.new_item_scale);
    REEL_ASSIGN_OR_RETURN(
        Model model,
        internal::At(model_file.string(), ModelOf(std::move(stored), config, options.branches)));
    if (options.time && model.config().time_anchor != TimeAnchor::kRequest)
      return BadInput(
          "--at has no effect unless the model was trained with model.time.anchor=request");
    Answerer answerer(options, std::move(config), std::move(model));
    answerer.encoding_ = given.data.encoding;
    if (rules) answerer.usual_ = rules->keys.columns;
    REEL_RETURN_IF_ERROR(answerer.FindTitles(newer));
    return answerer;
  }

  absl::Status AnswerHistory(Request request) {
    REEL_ASSIGN_OR_RETURN(lists_, UserLists::Read(options_, encoding_, items(), std::nullopt));
    request.time = options_.time;
    const bool has_times = !request.times.empty();
    if (!request.history.empty()) {
      REEL_RETURN_IF_ERROR(
          CheckRequestTime(has_times ? std::optional(request.times.back()) : std::nullopt,
                           "needs the times of the history; pass --times"));
    }
    if (!has_times && request.history.size() > 1 && model_.config().time_anchor)
      Warn("the model was trained with times; without --times, these events count as simultaneous");
    const FeatureSpaces& features = model_.features();
    if ((!features.events.empty() && request.details.empty()) ||
        (!features.users.empty() && request.user.empty()))
      Warn("the model reads features of events or users, which only --input gives it");
    for (const std::string& id : request.history) {
      if (!model_.items().Find(id))
        Warn("skipped ", internal::Quoted(id), ", which the model does not know");
    }
    const Recommendation answer = model_.Answer(request, options_.k, lists_.shared());
    if (answer.items.empty()) Warn("no item is left to recommend");
    if (answer.by_popularity)
      Warn("the history ", request.history.empty() ? "is empty" : "has no known item",
           ", so these are the most popular items");
    Start();
    HandOver("", answer);
    return absl::OkStatus();
  }

  absl::Status AnswerLog() {
    REEL_ASSIGN_OR_RETURN(const Log log, ReadInput());
    REEL_ASSIGN_OR_RETURN(
        lists_, UserLists::Read(options_, encoding_, items(), KnownIds{log.users(), usual_.user}));
    Start();
    // Users are answered a group at a time, which bounds memory whatever k is.
    constexpr int64_t kItemsPerGroup = 1 << 20;
    const int64_t group =
        std::max<int64_t>(kItemsPerGroup / std::min<int64_t>(options_.k, model_.items().size()), 1);
    const int32_t users = log.users().size();
    int64_t idle = 0;
    int64_t cold = 0;
    int64_t unanswered = 0;
    for (int32_t user = 0; user < users;) {
      for (const Recommendation& answer :
           AnswerUsers(log, user, static_cast<int32_t>(std::min<int64_t>(group, users - user)))) {
        if (answer.items.empty()) {
          ++unanswered;
        } else if (answer.by_popularity) {
          ++(answer.unknown_events > 0 ? cold : idle);
        }
        if (!HandOver(log.users()[user++], answer)) return absl::OkStatus();
      }
    }
    const auto count = [&](int64_t some, const char* given, const char* why) {
      if (some > 0) Warn("gave ", given, " to ", some, " of ", users, " users, ", why);
    };
    count(idle, "the most popular items", "whose rows were all skipped");
    count(cold, "the most popular items", "who have no known item");
    count(unanswered, "nothing", "for whom the lists and their own items leave none");
    return absl::OkStatus();
  }

 private:
  Answerer(const RecommendOptions& options, RecommendConfig config, Model model)
      : options_(options), config_(std::move(config)), model_(std::move(model)) {}

  KnownIds items() const { return {model_.items(), usual_.item}; }

  void Warn(const auto&... parts) const { options_.Warn(Text(parts...)); }
  void Start() {
    if (options_.on_start) options_.on_start(config_.device, std::move(titles_));
  }
  bool HandOver(std::string_view user, const Recommendation& answer) const {
    return !options_.on_answer || options_.on_answer(user, answer);
  }

  absl::Status FindTitles(const TableReading& newer) {
    if (config_.titles.path.empty()) {
      newer.ForEachTitle([this](std::string_view id, std::string_view title) {
        if (!titles_) titles_.emplace();
        if (const auto item = model_.items().Find(id))
          titles_->emplace(model_.items()[*item], title);
      });
      return absl::OkStatus();
    }
    REEL_ASSIGN_OR_RETURN(Titles titles, ReadTitles(config_.titles.Beside(encoding_), items()));
    const Vocabulary& all = model_.items();
    const auto known = std::ranges::count_if(
        titles, [&](const auto& entry) { return all.Find(entry.first).has_value(); });
    if (2 * known < all.size())
      Warn(config_.titles.path, " has titles for only ", known, " of the model's ", all.size(),
           " items");
    titles_ = std::move(titles);
    return absl::OkStatus();
  }

  absl::Status CheckRequestTime(std::optional<int64_t> latest_event,
                                const char* without_times) const {
    if (options_.time && !latest_event) return BadInput("--at ", without_times);
    if (options_.time && options_.time < latest_event)
      Warn("--at lies before some events; their users' requests count as coming at once");
    return absl::OkStatus();
  }

  // With every user who has a row, and under the model's items.
  absl::StatusOr<Log> ReadInput() const {
    LogReading reading;
    REEL_ASSIGN_OR_RETURN(const Log log, ReadLog(config_.data, reading, config_.threads));
    if (options_.on_read) options_.on_read(config_.data, log, reading);
    const auto range = log.time_range();
    if (log.events() > 0) {
      REEL_RETURN_IF_ERROR(CheckRequestTime(range ? std::optional(range->second) : std::nullopt,
                                            "has no effect on a log without times"));
    }
    REEL_ASSIGN_OR_RETURN(
        Log all, WithUsersFrom(config_.users, model_.features().users,
                               log.WithIdleUsers().WithItems(model_.items()), usual_.user));
    if (all.users().size() < reading.users)
      Warn("gave nothing to ", reading.users - all.users().size(), " of ", reading.users,
           " users, who are outside the k-core");
    for (const std::string& caveat : log.events() > 0 ? model_.CaveatsOn(all) : Ids()) Warn(caveat);
    return all;
  }

  // For `count` users from `first` on.
  std::vector<Recommendation> AnswerUsers(const Log& log, int32_t first, int32_t count) const {
    const auto history_of = [&](int32_t user) {
      History history = log.history(user);
      if (!history.times.empty()) history.request_time = options_.time;
      return history;
    };
    std::vector<History> histories;
    for (int32_t user = first; user < first + count; ++user) {
      if (!lists_.HasOwn(log.users()[user])) histories.push_back(history_of(user));
    }
    std::vector<Recommendation> shared =
        model_.RecommendEach(histories, options_.k, lists_.shared());
    std::vector<Recommendation> answers;
    for (auto next = shared.begin(); std::ssize(answers) < count;) {
      const auto user = static_cast<int32_t>(first + answers.size());
      const std::string_view id = log.users()[user];
      answers.push_back(lists_.HasOwn(id) ? lists_.Answer(model_, id, history_of(user), options_.k)
                                          : std::move(*next++));
    }
    return answers;
  }

  const RecommendOptions& options_;
  RecommendConfig config_;
  Model model_;
  // Of the titles and the lists.
  std::string encoding_;
  // What the model's log called its columns.
  LogColumns usual_;
  std::optional<Titles> titles_;
  UserLists lists_;
};

}  // namespace

absl::Status RecommendForLog(const std::vector<std::string>& paths,
                             const RecommendOptions& options) {
  REEL_ASSIGN_OR_RETURN(Answerer answerer, Answerer::Open(paths, options));
  return answerer.AnswerLog();
}

absl::Status RecommendForHistory(Request request, const RecommendOptions& options) {
  REEL_ASSIGN_OR_RETURN(Answerer answerer, Answerer::Open({}, options));
  return answerer.AnswerHistory(std::move(request));
}

}  // namespace reel
