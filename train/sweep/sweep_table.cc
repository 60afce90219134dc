#include "reel/train/sweep/sweep_table.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "reel/core/internal/plain_text.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

constexpr std::array kFirstHeads = {"rank", "trial", "status"};
constexpr std::array kLastHeads = {"seeds", "best_epoch", "seconds", "error"};

std::string Row(std::vector<std::string> cells) {
  std::ranges::transform(cells, cells.begin(), CsvCell);
  return absl::StrJoin(cells, ",") + '\n';
}

std::string Cell(double value) { return std::isnan(value) ? "" : absl::StrFormat("%.6f", value); }

// Removes the first row from `csv`, and counts its cells.
size_t SkipRow(std::string_view& csv) {
  size_t cells = 1;
  for (bool quoted = false; !csv.empty();) {
    const char c = csv.front();
    csv.remove_prefix(1);
    quoted = quoted != (c == '"');
    if (!quoted && c == '\n') break;
    if (!quoted && c == ',') ++cells;
  }
  return cells;
}

}  // namespace

std::string SweepTable(std::span<const TrialResult> results) {
  const TrialResult& best = results.front();
  const bool has_variants = !best.trial.variant.empty();
  std::vector<std::string> heads(kFirstHeads.begin(), kFirstHeads.end());
  if (has_variants) heads.emplace_back("variant");
  for (const auto& [key, value] : best.trial.values) heads.push_back(key);
  for (const TrialResult::Spread& spread : best.Spreads()) {
    const std::string metric = absl::AsciiStrToLower(spread.metric);
    heads.insert(heads.end(), {metric, metric + "_sd"});
  }
  heads.insert(heads.end(), kLastHeads.begin(), kLastHeads.end());

  std::string csv = Row(heads);
  for (const TrialResult& result : results) {
    std::vector<std::string> cells = {Text(&result - results.data() + 1), Text(result.number),
                                      result.Status()};
    if (has_variants) cells.push_back(result.trial.variant);
    for (const auto& [key, value] : result.trial.values) cells.push_back(value);
    const size_t seeds = result.runs.size();
    for (const auto& [metric, mean, deviation] : result.Spreads())
      cells.insert(cells.end(), {Cell(mean), seeds > 1 ? Cell(deviation) : ""});
    if (result.failure.ok()) {
      cells.insert(cells.end(), {Text(seeds), absl::StrFormat("%.4g", result.MeanBestEpoch()),
                                 absl::StrFormat("%.2f", result.MeanSeconds())});
    }
    cells.resize(heads.size() - 1);
    cells.emplace_back(result.failure.message());
    csv += Row(cells);
  }
  return csv;
}

bool IsSweepTable(std::string_view csv) {
  const std::string_view heads = csv.substr(0, csv.find('\n'));
  if (!heads.starts_with(absl::StrJoin(kFirstHeads, ",")) ||
      !heads.ends_with(absl::StrJoin(kLastHeads, ",")))
    return false;
  const size_t columns = SkipRow(csv);
  for (int64_t rank = 1; !csv.empty(); ++rank) {
    if (!csv.starts_with(Text(rank, ',')) || SkipRow(csv) != columns) return false;
  }
  return true;
}

}  // namespace reel::internal
