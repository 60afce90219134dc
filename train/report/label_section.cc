#include "reel/train/report/label_section.h"

#include <algorithm>

#include "reel/train/report/html.h"

namespace reel::internal {
namespace {

std::string LabelRow(const std::string& name, const LabelFigures& figures) {
  return TableRow({name, Figure(figures.auc), Figure(figures.user_auc), Figure(figures.log_loss)});
}

std::string CalibrationPlot(const LabelResult& label) {
  if (label.candidates == 0) return "";
  Chart chart = {.title = "Calibration of " + Escaped(label.name),
                 .last_x = 1e-4,
                 .from_zero = true,
                 .calibration = true};
  const auto plot = [&](const LabelFigures& figures, std::vector<ChartPoint>& points) {
    for (const CalibrationBin& bin : figures.calibration) {
      points.push_back({bin.predicted, bin.observed});
      chart.last_x = std::max({chart.last_x, bin.predicted, bin.observed});
    }
  };
  plot(label.model, chart.points);
  plot(label.means, chart.other);
  return Picture(chart, UserText(label.condition) + " holds for " + Percent(label.rate) + " of " +
                            Count(label.candidates) + " test events.");
}

}  // namespace

std::string LabelSection(const Evaluation& evaluation) {
  if (evaluation.labels.empty()) return "";
  std::string rows = TableRow({"on test", "AUC", "AUC within a user", "log loss"}, true);
  std::string plots;
  for (const LabelResult& label : evaluation.labels) {
    rows += LabelRow(Escaped(label.name) + ", model", label.model) +
            LabelRow(Escaped(label.name) + ", " + kMeansBaseline, label.means);
    plots += CalibrationPlot(label);
  }
  return Element("h2", "Labels") + Figures(rows) +
         Note(
             "Each held-out event is scored alone, after the events before the first of them. AUC "
             "is "
             "the chance that an event with the label gets a higher probability than one without. "
             "Within a user it needs several held-out events, as data.split.horizon gives. A lower "
             "log loss is better.") +
         Element("div", plots, "pair") +
         Note(
             "Each point is a tenth of the events, and shows how often the label came true against "
             "the probability that it was given. The <span class=\"model\">model</span> and the "
             "<span class=\"popular\">baseline</span> are well calibrated where they follow the "
             "diagonal.");
}

}  // namespace reel::internal
