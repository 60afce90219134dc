#include "reel/train/eval/means_baseline.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace reel::internal {

MeansBaseline::MeansBaseline(const Split& split, Labels labels, int64_t label, double rate,
                             const LabelEvaluator& validation)
    : labels_(std::move(labels)), label_(label), rate_(rate), item_leans_(split.log().items().size()) {
  std::vector<double> hits(item_leans_.size());
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    for (int64_t event = 0; event < history.size(); ++event) {
      if (history.items[event] >= 0 && labels_.Has(history, event, label)) ++hits[history.items[event]];
    }
  }
  std::ranges::transform(hits, split.TrainingCounts(), item_leans_.begin(), std::bind_front(&MeansBaseline::Lean, this));
  weights_ = FitLogistic(CasesOf(validation), /*deviation=*/1);
}

LabelFigures MeansBaseline::Score(const LabelEvaluator& part) const {
  const std::vector<LogisticCase> cases = CasesOf(part);
  return part.Judge(label_, [&](int64_t candidate) { return static_cast<float>(cases[candidate].Chance(weights_)); });
}

std::vector<LogisticCase> MeansBaseline::CasesOf(const LabelEvaluator& part) const {
  std::vector<LogisticCase> cases;
  for (int64_t user = 0; const History& history : part.events().histories) {
    double hits = 0;
    for (int64_t event = 0; event < history.size(); ++event) hits += labels_.Has(history, event, label_) ? 1 : 0;
    const double lean = Lean(hits, history.size());
    for (const int32_t item : part.CandidatesOf(user++))
      cases.push_back({LogOdds(rate_), {1, item_leans_[item], lean}, part.Happened(std::ssize(cases), label_)});
  }
  return cases;
}

double MeansBaseline::Lean(double hits, int64_t events) const {
  // As if there had been so many more events at the overall rate.
  constexpr double kSmoothing = 5;
  return LogOdds((hits + kSmoothing * rate_) / (static_cast<double>(events) + kSmoothing)) - LogOdds(rate_);
}

}  // namespace reel::internal
