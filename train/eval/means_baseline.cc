#include "reel/train/eval/means_baseline.h"

#include <utility>

namespace reel::internal {

MeansBaseline::MeansBaseline(const LabelMeans& means, Labels labels, int64_t label,
                             const LabelEvaluator& validation)
    : means_(means),
      labels_(std::move(labels)),
      label_(label),
      weights_(FitLogistic(CasesOf(validation), /*deviation=*/1)) {}

LabelFigures MeansBaseline::Score(const LabelEvaluator& part) const {
  const std::vector<LogisticCase> cases = CasesOf(part);
  return part.Judge(label_, [&](int64_t candidate) {
    return static_cast<float>(cases[candidate].Chance(weights_));
  });
}

std::vector<LogisticCase> MeansBaseline::CasesOf(const LabelEvaluator& part) const {
  const double rate = means_.rates[label_];
  std::vector<LogisticCase> cases;
  for (int64_t user = 0; const History& history : part.events().histories) {
    double hits = 0;
    for (int64_t event = 0; event < history.size(); ++event)
      hits += labels_.Has(history, event, label_) ? 1 : 0;
    const double lean = Lean(hits, static_cast<double>(history.size()), rate);
    for (const int32_t item : part.CandidatesOf(user++))
      cases.push_back({LogOdds(rate),
                       {1, means_.item_leans[item * labels_.size() + label_], lean},
                       part.Happened(std::ssize(cases), label_)});
  }
  return cases;
}

}  // namespace reel::internal
