#include "reel/recommend/recommend.h"

#include <algorithm>
#include <iostream>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "reel/cli/arguments.h"
#include "reel/cli/commands.h"
#include "reel/cli/output.h"
#include "reel/recommend/score.h"

namespace reel::cli {
namespace {

absl::StatusOr<Request> RequestOf(const std::string& history,
                                  const std::optional<std::string>& times) {
  Request request;
  REEL_ASSIGN_OR_RETURN(request.history, SplitIds("--history", history));
  REEL_ASSIGN_OR_RETURN(const std::vector<std::string> texts,
                        SplitIds("--times", times.value_or("")));
  for (const std::string& text : texts) {
    REEL_ASSIGN_OR_RETURN(request.times.emplace_back(), ParseTime("--times", text));
  }
  if (times && (texts.size() != request.history.size() || !std::ranges::is_sorted(request.times)))
    return internal::BadInput("--times must give a time for each of the ", request.history.size(),
                              " items of --history, oldest first");
  return request;
}

// A label without a weight has 1.
absl::StatusOr<LabelWeights> WeightsOf(const std::string& list) {
  LabelWeights weights;
  for (const auto entry : absl::StrSplit(list, ',')) {
    const size_t sign = entry.find_first_of("=:");
    double weight = 1;
    if ((sign != std::string::npos && !absl::SimpleAtod(entry.substr(sign + 1), &weight)) ||
        !weights.emplace(absl::StripAsciiWhitespace(entry.substr(0, sign)), weight).second)
      return internal::BadInput("--rank-by takes each label once, as in liked=1,bought=3, got ",
                                internal::Quoted(list));
  }
  return weights;
}

// Also gives the `logs` among the arguments.
absl::StatusOr<RecommendOptions> OptionsOf(const AnswerFlags& flags, const Program& program,
                                           std::vector<std::string>& logs) {
  const Arguments arguments(flags.tables.After(flags.words), flags.input, !flags.input.empty());
  if (!arguments.config.empty() || (flags.input.empty() && !arguments.logs.empty()))
    return internal::BadInput(
        "command line: expected key=value, got ",
        internal::Quoted(arguments.config.empty() ? arguments.logs[0] : arguments.config),
        "; ids in a list need commas between");
  logs = arguments.logs;
  RecommendOptions options = {.run = flags.run,
                              .overrides = arguments.overrides,
                              .on_warning = Warn<std::string>,
                              .on_read = PrintReading};
  options.branches = program.branches;
  if (flags.at) {
    REEL_ASSIGN_OR_RETURN(options.time, ParseTime("--at", *flags.at));
  }
  return options;
}

}  // namespace

absl::Status RecommendCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(RecommendOptions options, OptionsOf(*this, program, logs));
  options.k = k;
  options.allow = allow;
  options.deny = deny;
  options.titles = titles;
  options.retrieve = retrieve;
  if (rank_by) {
    REEL_ASSIGN_OR_RETURN(options.weights, WeightsOf(*rank_by));
  }
  RecommendationPrinter printer = {StartCsv(raw_ids)};
  options.on_start = [&](const std::string& device, std::optional<Titles> found,
                         const std::vector<std::string>& labels) {
    if (!input.empty()) ExplainCpu(device);
    printer.titles = std::move(found);
    printer.PrintHeader(labels);
  };
  options.on_answer = [&](std::string_view user, const Recommendation& answer,
                          const Scores& scores) {
    printer.Print(user, answer, scores);
    return std::cout.good();
  };
  if (!input.empty()) return RecommendForLog(logs, options);
  REEL_ASSIGN_OR_RETURN(Request request, RequestOf(history, times));
  return RecommendForHistory(std::move(request), options);
}

absl::Status ScoreCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(RecommendOptions options, OptionsOf(*this, program, logs));
  options.on_start = [](const std::string& device, const std::optional<Titles>& /*titles*/,
                        const std::vector<std::string>& columns) {
    ExplainCpu(device);
    std::cout << "user,item," << absl::StrJoin(columns, ",") << '\n';
  };
  const IdFormat format = StartCsv(raw_ids);
  return ScorePairs(logs, candidates, options,
                    [&](const CandidatePair& pair, std::span<const float> scores) {
                      std::cout << format(pair.user) << ',' << format(pair.item);
                      PrintScores(scores);
                      return (std::cout << '\n').good();
                    });
}

}  // namespace reel::cli
