#include "reel/cli/output.h"

#include <iomanip>
#include <string>

#include <absl/strings/str_format.h>

namespace reel::cli {
namespace {

struct CsvField {
  std::string_view text;
};

std::ostream& operator<<(std::ostream& out, CsvField field) {
  const std::string_view text = field.text;
  const bool plain = text.find_first_of(",\"\r\n\t") == std::string_view::npos &&
                     !text.starts_with(' ') && !text.ends_with(' ');
  return plain ? out << text : out << std::quoted(text, '"', '"');
}

void PrintRow(const char* name, const Metrics& metrics) {
  std::cout << absl::StrFormat("%-10s", name);
  for (const MetricsAtK& at : metrics) {
    std::cout << absl::StrFormat(" %9.4f %9.4f %9.4f", at.hit_rate, at.ndcg, at.mrr);
  }
  std::cout << '\n';
}

void PrintProfile(const StepProfile& profile, double step_seconds) {
  if (profile.steps == 0) {
    std::cout << "There is no profile: it leaves out the first step, which was the only one.\n";
    return;
  }
  OpTime all = {"all"};
  for (const OpTime& op : profile.ops) {
    all.calls += op.calls;
    all.forward_seconds += op.forward_seconds;
    all.backward_seconds += op.backward_seconds;
  }
  const auto print = [&](const OpTime& op) {
    std::cout << absl::StrFormat("%-40s %5.0f %11.1f %11.1f %5.1f%%\n", op.name, op.calls,
                                 op.forward_seconds * 1e6, op.backward_seconds * 1e6,
                                 100 * op.seconds() / all.seconds());
  };
  std::cout << absl::StrFormat("\n%-40s %5s %11s %11s %6s\n", "op", "calls", "forward us",
                               "backward us", "share");
  for (const OpTime& op : profile.ops) print(op);
  print(all);
  std::cout << absl::StrFormat(
      "Means of %d steps, with a timer between ops. The run took %.1f us a step, and %.1f MiB at "
      "most.\n",
      profile.steps, step_seconds * 1e6, static_cast<double>(profile.peak_bytes) / (1 << 20));
}

}  // namespace

void PrintEvaluation(const Evaluation& evaluation) {
  std::cout << absl::StrFormat("%-10s", "");
  for (const MetricsAtK& at : evaluation.test) {
    const std::string k = std::to_string(at.k);
    std::cout << absl::StrFormat(" %9s %9s %9s", "HR@" + k, "NDCG@" + k, "MRR@" + k);
  }
  std::cout << '\n';
  PrintRow("test", evaluation.test);
  PrintRow("validation", evaluation.validation);
  PrintRow("popularity", evaluation.popularity);
  const Protocol& protocol = evaluation.protocol;
  std::cout << absl::StrFormat("Leave-one-out on %d of %d users, ranking all %d items%s.\n",
                               protocol.users_evaluated, protocol.users, protocol.items,
                               protocol.exclude_seen ? " but those already seen" : "");
  if (protocol.target_time_given) std::cout << "The model was told when each target happened.\n";
}

void PrintReport(const RunReport& report, std::string_view directory) {
  PrintEvaluation(report.evaluation);
  std::cout << absl::StrFormat("Epoch %d was best. %.3g s an epoch, %.1f s in all. Saved in ",
                               report.best_epoch, report.epoch_seconds, report.total_seconds)
            << directory << '\n';
  if (report.profile)
    PrintProfile(*report.profile,
                 report.epoch_seconds / static_cast<double>(report.steps_per_epoch));
}

void PrintRecommendation(std::string_view user, const Recommendation& recommendation) {
  int64_t rank = 0;
  for (const auto& [id, score] : recommendation.items) {
    std::cout << CsvField{user} << ',' << ++rank << ',' << CsvField{id} << ',' << score << '\n';
  }
}

void PrintEvents(const Log& log) {
  std::cout << (log.has_times() ? "user,item,timestamp\n" : "user,item\n");
  for (int32_t user = 0; user < log.users().size(); ++user) {
    const History history = log.history(user);
    for (int64_t event = 0; event < history.size(); ++event) {
      std::cout << CsvField{log.users()[user]} << ','
                << CsvField{log.items()[history.items[event]]};
      if (log.has_times()) std::cout << ',' << history.times[event];
      std::cout << '\n';
    }
  }
}

}  // namespace reel::cli
