#include "reel/cli/arguments.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "reel/core/internal/file.h"

namespace reel::cli {
namespace {

namespace fs = std::filesystem;

// A path such as day=2024-01-31/part.csv has an equals sign too.
bool IsAssignment(const std::string& word) {
  const size_t equals = word.find('=');
  return equals != std::string::npos && word.find('/') > equals && !internal::Exists(word);
}

std::string ExtensionOf(const std::string& path) {
  return absl::AsciiStrToLower(fs::path(path).extension().string());
}

bool IsNamedLikeConfig(const std::string& path) {
  return ExtensionOf(path) == ".yaml" || ExtensionOf(path) == ".yml";
}

bool IsRunDirectory(const std::string& path) {
  return internal::Exists(fs::path(path) / kConfigFile);
}

bool IsNamedLikeCompressed(const std::string& path) {
  return ExtensionOf(path) == ".gz" || ExtensionOf(path) == ".zst";
}

bool IsNamedLikeLog(const std::string& path) {
  constexpr std::array kExtensions = {".csv",   ".tsv",    ".psv",     ".tab",   ".txt",
                                      ".log",   ".dat",    ".data",    ".inter", ".json",
                                      ".jsonl", ".ndjson", ".parquet", ".xlsx"};
  return std::ranges::count(kExtensions, ExtensionOf(path)) > 0;
}

bool LooksLikeLog(const std::string& path) {
  std::error_code error;
  // JSON is YAML too, so such a file may be a config.
  return path == kStandardInput || (IsNamedLikeLog(path) && ExtensionOf(path) != ".json") ||
         IsNamedLikeCompressed(path) || fs::is_directory(path, error);
}

// runs/views for exports/views.csv.gz, and for views/*.csv. All of a name but its extensions may be
// what tells it from another, as with views.2024-01.csv.
std::string OutputFor(const std::string& log) {
  const bool is_literal = internal::Exists(log);
  // Else it is a pattern, or a list with commas between.
  fs::path path = is_literal ? log : log.substr(0, log.find(','));
  for (; log != kStandardInput && path.has_relative_path(); path = path.parent_path()) {
    std::string name = path.filename();
    if (IsNamedLikeCompressed(name)) name = fs::path(name).stem();
    if (IsNamedLikeLog(name)) name = fs::path(name).stem();
    if (!is_literal) name = absl::StrReplaceAll(name, {{"*", ""}, {"?", ""}, {"[", ""}, {"]", ""}});
    if (const size_t first = name.find_first_not_of('.'); first != std::string::npos)
      return "runs/" + name.substr(first, name.find_last_not_of('.') + 1 - first);
  }
  return RunConfig().output;
}

}  // namespace

Arguments::Arguments(const std::vector<std::string>& words, std::vector<std::string> flagged_logs,
                     bool has_log)
    : logs(std::move(flagged_logs)) {
  for (const std::string& word : words) {
    const bool log_expected = has_log || LooksLikeLog(word);
    if (config.empty() && IsRunDirectory(word)) {
      config = fs::path(word) / kConfigFile;
    } else if (config.empty() && !IsAssignment(word) &&
               (IsNamedLikeConfig(word) || !log_expected)) {
      config = word;
    } else {
      (IsAssignment(word) || !log_expected ? overrides : logs).push_back(word);
    }
  }
}

absl::StatusOr<RunConfig> Arguments::ReadConfig(const Parts& parts) const {
  REEL_ASSIGN_OR_RETURN(RunConfig run,
                        config.empty()
                            ? ConfigToSearch(overrides, parts.branches, parts.losses)
                            : ReadRunConfig(config, overrides, parts.branches, parts.losses));
  REEL_RETURN_IF_ERROR(Complete(run, ""));
  return run;
}

absl::StatusOr<RunConfig> Arguments::ReadRunToRefresh(const Parts& parts) const {
  if (fs::path(config).filename() != kConfigFile || Sets("output=") || Sets("train.init_from="))
    return internal::BadInput(
        "--refresh needs the directory of a run, and neither output nor train.init_from, as in: "
        "reel train runs/views --data newer.csv --refresh");
  REEL_ASSIGN_OR_RETURN(RunConfig run, ReadConfig(parts));
  // It may have moved since it was trained.
  run.output = fs::path(config).has_parent_path() ? fs::path(config).parent_path() : ".";
  return run;
}

absl::StatusOr<SearchSpace> Arguments::ReadSweep(const Parts& parts) const {
  REEL_ASSIGN_OR_RETURN(SearchSpace space,
                        ReadSearchSpace(config, overrides, parts.branches, parts.losses));
  REEL_RETURN_IF_ERROR(Complete(space.base, "-sweep"));
  return space;
}

bool Arguments::Sets(const char* start) const {
  return std::ranges::any_of(
      overrides, [&](const std::string& assignment) { return assignment.starts_with(start); });
}

absl::Status Arguments::Complete(RunConfig& run, const char* output_suffix) const {
  if (!logs.empty() && Sets("data.path="))
    return internal::BadInput("the log is given twice: as ", logs.front(), " and by data.path");
  if (!logs.empty()) run.data.paths = logs;
  REEL_RETURN_IF_ERROR(run.data.Files().status());
  if (config.empty() && !Sets("output="))
    run.output = OutputFor(run.data.paths.front()) + output_suffix;
  return absl::OkStatus();
}

}  // namespace reel::cli
