#include "reel/train/eval/label_metrics.h"

#include <algorithm>
#include <cmath>

namespace reel {
namespace {

// It sorts them by their probabilities.
double AucOf(std::span<Forecast> forecasts) {
  std::ranges::sort(forecasts, {}, &Forecast::predicted);
  double wins = 0;
  double with = 0;
  double without = 0;
  for (auto first = forecasts.begin(); first != forecasts.end();) {
    const auto end = std::find_if(first + 1, forecasts.end(), [&](const Forecast& one) {
      return one.predicted != first->predicted;
    });
    const auto hits =
        static_cast<double>(std::ranges::count(first, end, true, &Forecast::happened));
    const double misses = static_cast<double>(end - first) - hits;
    wins += hits * (without + misses / 2);
    with += hits;
    without += misses;
    first = end;
  }
  return with > 0 && without > 0 ? wins / (with * without) : kUndefined;
}

double MeanUserAuc(std::span<Forecast> forecasts) {
  double sum = 0;
  double users = 0;
  for (auto first = forecasts.begin(); first != forecasts.end();) {
    const auto end = std::find_if(first, forecasts.end(),
                                  [&](const Forecast& one) { return one.user != first->user; });
    if (const double auc = AucOf({first, end}); !std::isnan(auc)) {
      sum += auc;
      ++users;
    }
    first = end;
  }
  return users > 0 ? sum / users : kUndefined;
}

double LogLossOf(std::span<const Forecast> forecasts) {
  // A float tells no smaller distance from 1.
  constexpr double kLeast = 1e-7;
  double sum = 0;
  for (const auto [user, predicted, happened] : forecasts)
    sum -= std::log(std::max(happened ? predicted : 1.0 - predicted, kLeast));
  return forecasts.empty() ? kUndefined : sum / static_cast<double>(forecasts.size());
}

// Equal probabilities share a bin.
std::vector<CalibrationBin> BinsOf(std::span<const Forecast> sorted) {
  constexpr size_t kBins = 10;
  std::vector<CalibrationBin> bins;
  for (size_t bin = 1, next = 0; bin <= kBins; ++bin) {
    CalibrationBin sums;
    for (; next < sorted.size() &&
           (next < bin * sorted.size() / kBins ||
            (next > 0 && sorted[next].predicted == sorted[next - 1].predicted));
         ++next) {
      ++sums.candidates;
      sums.predicted += sorted[next].predicted;
      sums.observed += sorted[next].happened ? 1 : 0;
    }
    const auto count = static_cast<double>(sums.candidates);
    if (count > 0) bins.push_back({sums.candidates, sums.predicted / count, sums.observed / count});
  }
  return bins;
}

}  // namespace

LabelFigures FiguresOf(std::vector<Forecast> forecasts) {
  LabelFigures figures = {.log_loss = LogLossOf(forecasts)};
  if (std::isnan(figures.log_loss)) return figures;
  figures.user_auc = MeanUserAuc(forecasts);
  figures.auc = AucOf(forecasts);
  figures.calibration = BinsOf(forecasts);
  return figures;
}

Metrics WithLabels(Metrics metrics, std::span<const std::string> labels,
                   std::span<const LabelFigures> figures) {
  double sum = 0;
  for (size_t label = 0; label < labels.size(); ++label) {
    const std::string& name = labels[label];
    const LabelFigures& own = figures[label];
    metrics.all.insert(metrics.all.end(), {{name + "/auc", own.auc},
                                           {name + "/user_auc", own.user_auc},
                                           {name + "/log_loss", own.log_loss}});
    sum += own.log_loss;
  }
  if (labels.size() > 1)
    metrics.all.push_back({"log_loss", sum / static_cast<double>(labels.size())});
  return metrics;
}

}  // namespace reel
