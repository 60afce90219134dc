#include "reel/recommend/recommend.h"

#include <algorithm>
#include <iostream>

#include "reel/cli/arguments.h"
#include "reel/cli/commands.h"
#include "reel/cli/output.h"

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

}  // namespace

absl::Status RecommendCommand::Run(const Program& program) const {
  const Arguments arguments(tables.After(words), input, !input.empty());
  if (!arguments.config.empty() || (input.empty() && !arguments.logs.empty()))
    return internal::BadInput(
        "command line: expected key=value, got ",
        internal::Quoted(arguments.config.empty() ? arguments.logs[0] : arguments.config),
        "; ids in a list need commas between");
  RecommendOptions options = {.run = run,
                              .overrides = arguments.overrides,
                              .k = k,
                              .allow = allow,
                              .deny = deny,
                              .titles = titles,
                              .on_warning = Warn<std::string>,
                              .on_read = PrintReading};
  options.branches = program.branches;
  if (at) {
    REEL_ASSIGN_OR_RETURN(options.time, ParseTime("--at", *at));
  }
  RecommendationPrinter printer = {StartCsv(raw_ids)};
  options.on_start = [&](const std::string& device, std::optional<Titles> found) {
    if (!input.empty()) ExplainCpu(device);
    printer.titles = std::move(found);
    printer.PrintHeader();
  };
  options.on_answer = [&](std::string_view user, const Recommendation& answer) {
    printer.Print(user, answer);
    return std::cout.good();
  };
  if (!input.empty()) return RecommendForLog(arguments.logs, options);
  REEL_ASSIGN_OR_RETURN(Request request, RequestOf(history, times));
  return RecommendForHistory(std::move(request), options);
}

}  // namespace reel::cli
