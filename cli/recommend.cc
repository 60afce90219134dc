#include "reel/recommend/recommend.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <memory>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "reel/cli/arguments.h"
#include "reel/cli/commands.h"
#include "reel/cli/output.h"
#include "reel/cli/vector_writer.h"
#include "reel/recommend/score.h"
#include "reel/recommend/vectors.h"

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

// Those that have the lists printed under `header`, which names the columns up to the score.
absl::StatusOr<RecommendOptions> ListOptions(const ListFlags& flags, const Program& program,
                                             std::vector<std::string>& logs, const char* header) {
  REEL_ASSIGN_OR_RETURN(RecommendOptions options, flags.Options(program, logs));
  options.k = flags.k;
  options.allow = flags.allow;
  options.deny = flags.deny;
  options.titles = flags.titles;
  const auto printer =
      std::make_shared<RecommendationPrinter>(RecommendationPrinter{StartCsv(flags.raw_ids)});
  options.on_start = [=, has_log = !logs.empty()](const std::string& device,
                                                  std::optional<Titles> found,
                                                  const std::vector<std::string>& labels) {
    if (has_log) ExplainCpu(device);
    printer->titles = std::move(found);
    printer->PrintHeader(header, labels);
  };
  options.on_answer = [=](std::string_view whose, const Recommendation& answer,
                          const Scores& scores) {
    printer->Print(whose, answer, scores);
    return std::cout.good();
  };
  return options;
}

}  // namespace

absl::StatusOr<RecommendOptions> AnswerFlags::Options(const Program& program,
                                                      std::vector<std::string>& logs) const {
  const Arguments arguments(tables.After(words), input, !input.empty());
  if (!arguments.config.empty() || (input.empty() && !arguments.logs.empty()))
    return internal::BadInput(
        "command line: expected key=value, got ",
        internal::Quoted(arguments.config.empty() ? arguments.logs[0] : arguments.config),
        "; ids in a list need commas between");
  logs = arguments.logs;
  RecommendOptions options = {.run = run,
                              .overrides = arguments.overrides,
                              .on_warning = Warn<std::string>,
                              .on_read = PrintReading};
  options.branches = program.branches;
  if (at) {
    REEL_ASSIGN_OR_RETURN(options.time, ParseTime("--at", *at));
  }
  return options;
}

absl::Status RecommendCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(RecommendOptions options,
                        ListOptions(*this, program, logs, "user,rank,item,score"));
  options.retrieve = retrieve;
  if (rank_by) {
    REEL_ASSIGN_OR_RETURN(options.weights, WeightsOf(*rank_by));
  }
  if (!input.empty()) return RecommendForLog(logs, options);
  REEL_ASSIGN_OR_RETURN(Request request, RequestOf(history, times));
  return RecommendForHistory(std::move(request), options);
}

absl::Status ScoreCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(RecommendOptions options, Options(program, logs));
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

absl::Status SimilarCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(const RecommendOptions options,
                        ListOptions(*this, program, logs, "item,rank,similar,score"));
  if (!items) return FindSimilar(std::nullopt, options);
  REEL_ASSIGN_OR_RETURN(const std::vector<std::string> ids, SplitIds("--item", *items));
  return ids.empty() ? internal::BadInput("--item needs an id") : FindSimilar(ids, options);
}

absl::Status ExportCommand::Run(const Program& program) const {
  std::vector<std::string> logs;
  REEL_ASSIGN_OR_RETURN(const RecommendOptions options, Options(program, logs));
  for (const std::string& log : LogSource{logs}.Files().value_or(logs)) {
    if (std::error_code error; std::filesystem::equivalent(log, output, error))
      return internal::BadInput("-o would replace the input, ", log);
  }
  REEL_ASSIGN_OR_RETURN(VectorWriter writer,
                        VectorWriter::For(output, user_vectors ? "user" : "item", raw_ids));
  const VectorSink sink = {std::bind_front(&VectorWriter::Start, &writer),
                           std::bind_front(&VectorWriter::Add, &writer)};
  REEL_RETURN_IF_ERROR(user_vectors ? ExportUserVectors(logs, options, sink)
                                    : ExportItemVectors(options, sink));
  return writer.Finish();
}

}  // namespace reel::cli
