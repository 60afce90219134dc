#include "reel/train/eval/means_baseline.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace reel::internal {
namespace {

// Three equations, each with its right side last.
using Equations = std::array<std::array<double, 4>, 3>;

// Their matrix is positive definite, so it needs no pivots.
std::array<double, 3> Solve(Equations rows) {
  for (size_t pivot = 0; pivot < rows.size(); ++pivot) {
    for (size_t row = 0; row < rows.size(); ++row) {
      const double factor = row == pivot ? 0 : rows[row][pivot] / rows[pivot][pivot];
      for (size_t col = 0; col < rows[row].size(); ++col)
        rows[row][col] -= factor * rows[pivot][col];
    }
  }
  return {rows[0][3] / rows[0][0], rows[1][3] / rows[1][1], rows[2][3] / rows[2][2]};
}

}  // namespace

MeansBaseline::MeansBaseline(const Split& split, Labels labels, int64_t label, double rate,
                             const LabelEvaluator& validation)
    : labels_(std::move(labels)),
      label_(label),
      // Another log than the model's own may have only one outcome.
      rate_(std::clamp(rate, 1e-6, 1 - 1e-6)),
      item_odds_(split.log().items().size()) {
  for (int32_t user = 0; user < split.log().users().size(); ++user) {
    const History history = split.Training(user);
    for (int64_t event = 0; event < history.size(); ++event) {
      if (history.items[event] >= 0 && labels_.Has(history, event, label))
        ++item_odds_[history.items[event]];
    }
  }
  std::ranges::transform(
      item_odds_, split.TrainingCounts(), item_odds_.begin(),
      [this](double hits, int64_t events) { return LogOdds(hits, static_cast<double>(events)); });
  Fit(validation);
}

LabelFigures MeansBaseline::Score(const LabelEvaluator& part) const {
  const std::vector<Inputs> inputs = InputsOf(part);
  return part.Judge(
      label_, [&](int64_t candidate) { return static_cast<float>(ChanceOf(inputs[candidate])); });
}

std::vector<MeansBaseline::Inputs> MeansBaseline::InputsOf(const LabelEvaluator& part) const {
  std::vector<Inputs> inputs;
  for (int64_t user = 0; const History& history : part.events().histories) {
    double hits = 0;
    for (int64_t event = 0; event < history.size(); ++event)
      hits += labels_.Has(history, event, label_) ? 1 : 0;
    const double odds = LogOdds(hits, static_cast<double>(history.size()));
    for (const int32_t item : part.CandidatesOf(user++))
      inputs.push_back({1, item_odds_[item], odds});
  }
  return inputs;
}

// Less those of the overall rate.
double MeansBaseline::LogOdds(double hits, double events) const {
  // As if there had been so many more events at that rate.
  constexpr double kSmoothing = 5;
  return std::log((hits / rate_ + kSmoothing) / ((events - hits) / (1 - rate_) + kSmoothing));
}

double MeansBaseline::ChanceOf(const Inputs& inputs) const {
  const double shift = std::inner_product(inputs.begin(), inputs.end(), weights_.begin(), 0.0);
  return rate_ / (rate_ + (1 - rate_) * std::exp(-shift));
}

// Newton's method, under a standard normal prior on each weight.
void MeansBaseline::Fit(const LabelEvaluator& validation) {
  constexpr int kSteps = 30;
  constexpr double kLongestStep = 0.5;
  const std::vector<Inputs> all = InputsOf(validation);
  for (int step = 0; step < kSteps; ++step) {
    Equations rows = {{{1, 0, 0, weights_[0]}, {0, 1, 0, weights_[1]}, {0, 0, 1, weights_[2]}}};
    for (int64_t candidate = 0; const Inputs& inputs : all) {
      const double chance = ChanceOf(inputs);
      const double error = chance - (validation.Happened(candidate++, label_) ? 1 : 0);
      for (size_t i = 0; i < inputs.size(); ++i) {
        for (size_t j = 0; j < inputs.size(); ++j)
          rows[i][j] += chance * (1 - chance) * inputs[i] * inputs[j];
        rows[i].back() += error * inputs[i];
      }
    }
    const Inputs change = Solve(rows);
    const double share =
        kLongestStep / std::max(std::hypot(change[0], change[1], change[2]), kLongestStep);
    for (size_t i = 0; i < change.size(); ++i) weights_[i] -= share * change[i];
  }
}

}  // namespace reel::internal
