#include "reel/train/report/html_report.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "reel/core/internal/status.h"
#include "reel/ops/ranking/ranking.h"
#include "reel/train/report/chart.h"
#include "reel/train/report/html.h"
#include "reel/train/report/label_section.h"

namespace reel::internal {
namespace {

// The policy would stop a script or a request even if one got past Escaped.
constexpr const char* kHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --ink: #1d232b; --soft: #5d6875; --rule: #dfe3e8; --paper: #fff;
  --card: #f5f7f9; --model: #1f6fd0; --popular: #c27708; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --soft: #9aa5b1; --rule: #343c46;
  --paper: #15191e; --card: #1e242b; --model: #6aaeff; --popular: #e8a840; } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.6rem; margin-bottom: 0; }
h2 { font-size: 1.2rem; margin: 2.4rem 0 .5rem; }
h3 { font-size: 1rem; margin: .6rem 0 .2rem; }
p { margin: .5rem 0; }
small, th, .note { color: var(--soft); }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 1rem 2rem; }
.caveat, .card { background: var(--card); border-radius: 6px; padding: .5rem 1rem; }
.caveat { border-left: 4px solid var(--popular); }
.scroll, pre { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--rule); }
th { font-weight: 500; white-space: nowrap; }
.figures td { white-space: nowrap; }
ol { margin: 0; padding-left: 1.8rem; }
.bar { display: block; height: .45rem; margin: .2rem 0; min-width: 1px; background: var(--model); }
.bar + .bar { background: var(--popular); }
.model, mark { color: var(--model); } .popular { color: var(--popular); }
mark { background: none; font-weight: 700; }
svg { width: 100%; font-size: 12px; fill: var(--soft); }
.grid { stroke: var(--rule); } .dot { fill: var(--model); }
.line, .ring { fill: none; stroke: var(--model); stroke-width: 2; stroke-linejoin: round; }
.other { fill: none; stroke: var(--popular); stroke-width: 2; stroke-linejoin: round; }
.baseline { stroke: var(--popular); stroke-width: 2; stroke-dasharray: 6 4; }
</style>
)";

std::string Scored(int64_t users, int64_t targets) {
  return Count(users) + (users < targets ? " (a fixed sample of " + Count(targets) + ")" : "");
}

std::string HitRateName(const Evaluation& evaluation) {
  return Text("HR@", evaluation.protocol.cutoffs.front());
}

std::string Summary(const Evaluation& evaluation) {
  const double rate = evaluation.test[HitRateName(evaluation)];
  const int64_t users = evaluation.protocol.users_evaluated;
  // Wilson's interval, which holds for few users and for rates near 0.
  constexpr double kZ = 1.96;
  const double spread = kZ * kZ / static_cast<double>(users);
  const double middle = (rate + spread / 2) / (1 + spread);
  const double margin = std::sqrt(spread * rate * (1 - rate) + spread * spread / 4) / (1 + spread);
  return Element(
      "p",
      Text("For <b class=\"model\">", Percent(rate), "</b> of ", Count(users), " test users ",
           evaluation.protocol.split.has_sets() ? "one of the next items" : "the next item",
           " was among the model's top ", evaluation.protocol.cutoffs.front(), " (95% interval ",
           Percent(std::max(middle - margin, 0.0)), " to ", Percent(middle + margin),
           "). Recommending the most popular items scores <b class=\"popular\">",
           Percent(evaluation.popularity[HitRateName(evaluation)]), "</b>."));
}

std::string MetricNames(const Metrics& metrics) {
  Texts heads = {""};
  for (const Metric& metric : metrics.OfNextItem()) heads.push_back(metric.name);
  return TableRow(heads, true);
}

std::string MetricRow(const std::string& name, const Metrics& metrics) {
  Texts cells = {name};
  for (const Metric& metric : metrics.OfNextItem()) cells.push_back(Figure(metric.value));
  return TableRow(cells);
}

std::string Results(const Evaluation& evaluation) {
  std::string rows = MetricNames(evaluation.test) + MetricRow("model, test", evaluation.test);
  for (const Baseline& baseline : evaluation.baselines)
    rows += MetricRow(baseline.name + " baseline, test", baseline.test);
  return Element("h2", "Results") +
         Element("p", evaluation.Verdict(), evaluation.Strongest().lead.low() > 0 ? "" : "caveat") +
         Summary(evaluation) +
         Figures(rows + MetricRow("model, validation", evaluation.validation) +
                 MetricRow("popularity baseline, validation", evaluation.validation_popularity)) +
         Note(
             "HR is the share of users with a target in the top k. NDCG and MRR also reward a "
             "higher place.");
}

std::string Leads(const Evaluation& evaluation) {
  const auto cell = [](const Lead& lead) {
    return absl::StrFormat("%+.4f <small>&plusmn; %.4f</small>", lead.mean, lead.margin);
  };
  std::string rows = TableRow({"over", "in all", "on repeats", "on other items"}, true);
  for (const Baseline& baseline : evaluation.baselines)
    rows += TableRow({baseline.name, cell(baseline.lead), cell(baseline.lead_on_repeats),
                      cell(baseline.lead_on_new_items)});
  return Element("h2", "The model's lead in test " + evaluation.test.Deciding().name) +
         Figures(rows) +
         Note(
             "Each is the mean difference on the same users, with its 95% interval. Personal "
             "frequency recommends what a user has had often and lately. Sequential rules "
             "recommend what others took soon after those items.");
}

std::string Trials(const RunReport& report) {
  if (report.trials.empty()) return "";
  std::string rows =
      TableRow({"recipe", "validation " + report.curves.Best()->metrics.Deciding().name}, true);
  for (const auto& [changes, score] : report.trials)
    rows += TableRow({Escaped(changes), Figure(score)});
  return Element("h2", "Search") + Figures(rows) +
         Note(
             "The scores are on the later half of the validation targets, if there are many. Each "
             "trial changes the best recipe before it, and takes its place only with a clear "
             "gain.");
}

std::string Training(const RunReport& report) {
  const auto epochs = static_cast<double>(report.epochs);
  const std::string& metric = report.curves.Best()->metrics.Deciding().name;
  const Evaluation& evaluation = report.evaluation;
  const bool of_labels =
      std::ranges::count(evaluation.validation_means.all, metric, &Metric::name) > 0;
  Chart loss = {.title = "Training loss", .last_x = epochs};
  for (const LossPoint& point : report.curves.loss)
    loss.points.push_back({point.epoch, point.loss});
  Chart validation = {.title = "Validation " + metric,
                      .last_x = epochs,
                      .baseline = (of_labels ? evaluation.validation_means
                                             : evaluation.validation_popularity)[metric],
                      .from_zero = !of_labels};
  for (const ValidationPoint& point : report.curves.validation) {
    validation.points.push_back({static_cast<double>(point.epoch), point.metrics.Deciding().value});
    if (point.epoch == report.best_epoch) validation.marked = validation.points.back();
  }
  return Element("h2", "Training") +
         Element("div",
                 Picture(loss, Text(Count(report.epochs), " epochs",
                                    report.stopped_early ? ", stopped early," : "", " on ",
                                    Escaped(report.device), ".")) +
                     Picture(validation,
                             Text("The ring marks epoch ", report.best_epoch,
                                  ", whose model was kept. The dashed line is the <span "
                                  "class=\"popular\">",
                                  of_labels ? kMeansBaseline : "popularity", " baseline</span>.")),
                 "pair");
}

std::string Groups(const char* title, const std::string& metric,
                   const std::vector<UserGroup>& groups) {
  double longest = 1e-9;
  for (const UserGroup& group : groups)
    longest = std::max({longest, group.test[metric], group.popularity[metric]});
  const auto bar = [&](double value) {
    return absl::StrFormat(R"(<span class="bar" style="width:%.2frem"></span>)",
                           6 * value / longest);
  };
  std::string rows = TableRow({"events", "users", "<span class=\"model\">model</span>",
                               "<span class=\"popular\">popularity</span>", ""},
                              true);
  for (const UserGroup& group : groups) {
    const double model = group.test[metric];
    const double popular = group.popularity[metric];
    rows += TableRow(
        {Count(group.least) + (group.most > group.least ? "&ndash;" + Count(group.most) : ""),
         Count(group.users), Figure(model), Figure(popular), bar(model) + bar(popular)});
  }
  return Element("div", Element("h3", title) + Figures(rows));
}

std::string Breakdown(const Evaluation& evaluation) {
  const auto [k, users, items] = evaluation.coverage;
  const int64_t catalogue = evaluation.protocol.items;
  const std::string metric = HitRateName(evaluation);
  return Element("h2", "Where it works: test " + metric) +
         Element("div",
                 Groups("By history length", metric, evaluation.by_history_length) +
                     Groups("By item popularity", metric, evaluation.by_item_popularity),
                 "pair") +
         Note(
             "History length counts the user's events before the target. Item popularity counts "
             "the training events of the target's item.") +
         Element("h2", "Coverage") +
         Element("p", Text("The top ", k, " of ", Count(users), " test users hold ", Count(items),
                           " distinct items: <b>",
                           Percent(static_cast<double>(items) / static_cast<double>(catalogue)),
                           "</b> of the ", Count(catalogue), " in the catalogue."));
}

std::string NewItemsApart(const Evaluation& evaluation) {
  if (!evaluation.new_items) return "";
  const auto& [items, share, as_targets, others] = *evaluation.new_items;
  std::string rows = MetricNames(evaluation.test);
  for (const auto& [name, targets] : {std::pair("new", &as_targets), {"other", &others}}) {
    if (targets->users > 0)
      rows +=
          MetricRow(Text(name, " targets, of ", Count(targets->users), " users"), targets->test);
  }
  return Element("h2", "New items") +
         Element("p", Text(Count(items), " of the ", Count(evaluation.protocol.items),
                           " items have no training event, and are known by their features alone. "
                           "They take <b>",
                           Percent(share), "</b> of the places in the top ", evaluation.coverage.k,
                           ".")) +
         Figures(rows);
}

std::string FeaturesRead(const FinishedRun& run) {
  std::string rows;
  const auto add = [&](const std::string& noun, const FeatureKinds& kinds) {
    if (!kinds.empty()) rows += TableRow({"features of " + noun + "s", Escaped(Describe(kinds))});
  };
  for (const TableReading& table : run.reading.tables) add(table.noun, table.kinds);
  add("event", run.reading.rules.keys.features);
  return rows;
}

std::string ExampleCard(const Example& example, const Titles& titles, const Protocol& protocol) {
  const char* unranked =
      protocol.split.has_sets() ? " (not near the top)" : " (already seen, so not ranked)";
  const auto item = [&](const std::string& id) {
    const auto title = titles.find(id);
    return title == titles.end() ? UserText(id)
                                 : UserText(title->second) + " <small>" + UserText(id) + "</small>";
  };
  Texts latest(example.latest.size());
  std::ranges::transform(example.latest, latest.begin(), item);
  std::string list;
  for (const std::string& id : example.recommended)
    list += Element("li", id == example.target ? Element("mark", item(id)) : item(id));
  return Element(
      "div",
      Element("h3",
              Text("User ", UserText(example.user), " <small>after ", Count(example.history_length),
                   example.history_length == 1 ? " event" : " events", "</small>")) +
          Element("table",
                  TableRow({"latest", absl::StrJoin(latest, " &rarr; ")}) +
                      TableRow({"next",
                                item(example.target) +
                                    Element("small", example.target_rank == kUnranked
                                                         ? unranked
                                                         : " (ranked " +
                                                               Count(example.target_rank) + ")")}) +
                      TableRow({"model", Element("ol", list)})),
      "card");
}

std::string Examples(const FinishedRun& run) {
  std::string cards;
  for (const Example& example : run.report.evaluation.examples)
    cards += ExampleCard(example, run.titles, run.report.evaluation.protocol);
  return Element("h2", "Sample recommendations") +
         Note("Test users at even intervals, whatever their results.") +
         Element("div", cards, "pair");
}

std::string SplitOf(const SplitRules& split) {
  const auto& [periods, horizon, pace, frozen, targets] = split;
  const std::string steps = Text(horizon > 1 ? Text(horizon, " ") : "",
                                 pace.visits ? "visit" : "event", horizon > 1 ? "s" : "");
  std::string text = Text("Leave-one-out: test holds out each user's last ", steps,
                          ", and validation the ", steps, " before that.");
  if (periods) {
    const std::string after_frozen = horizon > 1 ? "their first " + steps : "all that they took";
    text = Text("By time: validation from ", FormatTime(periods->validation_from), ", test from ",
                FormatTime(periods->test_from), ". A user is scored on ",
                frozen ? after_frozen + " in a period, from their history before it."
                       : "their last " + steps + " in a period.");
  }
  if (!targets.empty()) text += " Only the types of event in data.targets count.";
  if (pace.visits) text += " A visit is all of a user's events at one time.";
  if (horizon > 1 && !split.has_sets())
    text += " Recall is of them all, and the other metrics are of the first.";
  return text;
}

std::string ProtocolOf(const FinishedRun& run) {
  const Protocol& protocol = run.report.evaluation.protocol;
  const auto range = run.log.time_range();
  RunConfig config = run.config;
  return Element("h2", "Protocol") +
         Element(
             "table",
             TableRow({"log", Text(Count(protocol.events), " events, ", Count(protocol.users),
                                   " users, ", Count(protocol.items), " items")}) +
                 TableRow(
                     {"times", range ? FormatTime(range->first) + " to " + FormatTime(range->second)
                                     : "none, so events keep the file's order"}) +
                 TableRow({"rows skipped",
                           run.reading.skipped.empty() ? "none" : run.reading.DescribeSkipped()}) +
                 FeaturesRead(run) + TableRow({"split", SplitOf(protocol.split)}) +
                 TableRow(
                     {"users",
                      Text(Scored(protocol.users_evaluated, protocol.test_targets), " evaluated, ",
                           Count(protocol.users - protocol.test_targets - protocol.test_left_out),
                           " skipped for want of a test target; ",
                           Scored(protocol.users_validated, protocol.validation_targets),
                           " validated")}) +
                 TableRow(
                     {"ranking",
                      Text("Against all items",
                           protocol.exclude_seen ? " but those that the user has had" : "",
                           protocol.split.has_sets() ? "." : ". A tie counts against the target.",
                           protocol.target_time_given
                               ? " The model was told when each target happened."
                               : "")}) +
                 TableRow({"choice of epoch", "On validation. Test was scored once."}) +
                 TableRow({"shipped model", run.report.refit
                                                ? "Trained again on every event. The figures here "
                                                  "are of evaluated.safetensors."
                                                : "The one that was scored. It has not learnt from "
                                                  "the held-out events."})) +
         Element("details", Element("summary", "The whole config") +
                                Element("pre", Escaped(ConfigSchema(config).ToYaml())));
}

}  // namespace

std::string HtmlReport(const FinishedRun& run) {
  const Evaluation& evaluation = run.report.evaluation;
  std::string caveats;
  for (const Texts* sentences : {&run.reading.warnings, &evaluation.caveats}) {
    for (const std::string& sentence : *sentences)
      caveats += Element("p", "<b>Note:</b> " + Escaped(sentence), "caveat");
  }
  return kHead + Element("title", "Reel: " + Escaped(run.config.output)) +
         Element("h1", "Reel: " + UserText(run.config.output)) +
         Note("Trained on " + UserText(run.config.data.Name())) + caveats + Results(evaluation) +
         Leads(evaluation) + LabelSection(evaluation) + Trials(run.report) + Training(run.report) +
         Breakdown(evaluation) + NewItemsApart(evaluation) + Examples(run) + ProtocolOf(run) +
         "</html>\n";
}

bool IsHtmlReport(std::string_view html) {
  return html.find("<title>Reel: ") != std::string_view::npos && html.ends_with("</html>\n");
}

}  // namespace reel::internal
