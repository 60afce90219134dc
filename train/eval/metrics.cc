#include "reel/train/eval/metrics.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/ops/ranking/ranking.h"

namespace reel {
namespace {

using UserRanks = std::span<const int32_t>;

bool IsHit(int32_t rank, int64_t k) { return rank <= k && rank != kUnranked; }
double Discount(int64_t rank) { return 1 / std::log2(static_cast<double>(rank) + 1); }

double GainInRecall(UserRanks ranks, size_t target, int64_t k, bool /*sets*/) {
  return IsHit(ranks[target], k) ? 1 / static_cast<double>(ranks.size()) : 0;
}

double GainInNdcg(UserRanks ranks, size_t target, int64_t k, bool sets) {
  if (!IsHit(ranks[target], k) || (!sets && target > 0)) return 0;
  double ideal = 0;
  for (int64_t rank = 1; rank <= std::min(sets ? std::ssize(ranks) : 1, k); ++rank)
    ideal += Discount(rank);
  return Discount(ranks[target]) / ideal;
}

}  // namespace

std::string Metric::Key() const { return absl::AsciiStrToLower(name); }

double Metrics::operator[](std::string_view name) const {
  const auto found = std::ranges::find(all, name, &Metric::name);
  Require(found != all.end(), "Metrics", "there is none named ", name);
  return found->value;
}

std::span<const Metric> Metrics::OfNextItem() const {
  const auto has_cutoff = [](const Metric& metric) {
    return metric.name.find('@') != std::string::npos;
  };
  return {all.begin(), std::ranges::find_if_not(all, has_cutoff)};
}

void TargetRanks::Add(std::span<const int32_t> of_user) {
  ranks.insert(ranks.end(), of_user.begin(), of_user.end());
  offsets.push_back(std::ssize(ranks));
}

Metrics Summarize(const TargetRanks& ranks, const Scoring& scoring) {
  Metrics metrics;
  for (const int64_t k : scoring.cutoffs) {
    const auto add_mean = [&](const char* name, const auto& score_of) {
      double sum = 0;
      for (int64_t user = 0; user < ranks.users(); ++user) sum += score_of(ranks.Of(user));
      metrics.all.push_back({internal::Text(name, '@', k),
                             sum / static_cast<double>(std::max<int64_t>(ranks.users(), 1))});
    };
    const auto add_of_best = [&](const char* name, double (*gain)(double rank)) {
      add_mean(name, [&](UserRanks own) {
        const int32_t rank = scoring.sets ? std::ranges::min(own) : own.front();
        return IsHit(rank, k) ? gain(rank) : 0;
      });
    };
    const auto add_of_all = [&](const char* name, const auto& gain) {
      add_mean(name, [&](UserRanks own) {
        double sum = 0;
        for (size_t target = 0; target < own.size(); ++target)
          sum += gain(own, target, k, scoring.sets);
        return sum;
      });
    };
    add_of_best("HR", [](double /*rank*/) { return 1.0; });
    add_of_all("NDCG", GainInNdcg);
    add_of_best("MRR", [](double rank) { return 1 / rank; });
    if (scoring.horizon > 1) add_of_all("Recall", GainInRecall);
  }
  metrics.deciding = scoring.horizon > 1 ? 3 : 1;
  return metrics;
}

double DecidingGain(std::span<const int32_t> ranks, size_t target, const Scoring& scoring) {
  return (scoring.horizon > 1 ? GainInRecall : GainInNdcg)(ranks, target, scoring.cutoffs.front(),
                                                           scoring.sets);
}

}  // namespace reel
