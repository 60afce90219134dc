#include "reel/train/eval/logistic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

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

double LogisticCase::Chance(const LogisticWeights& weights) const {
  return 1 / (1 + std::exp(-std::inner_product(inputs.begin(), inputs.end(), weights.begin(), offset)));
}

double LogOdds(double chance) {
  constexpr double kMargin = 1e-7;
  const double inside = std::clamp(chance, kMargin, 1 - kMargin);
  return std::log(inside / (1 - inside));
}

// By Newton's method, with short steps so that it cannot overshoot far.
LogisticWeights FitLogistic(std::span<const LogisticCase> cases, double deviation) {
  constexpr int kMostSteps = 50;
  constexpr double kLongestStep = 0.5;
  constexpr double kSettled = 1e-7;
  const double pull = 1 / (deviation * deviation);
  LogisticWeights weights = {};
  for (int step = 0; step < kMostSteps; ++step) {
    Equations rows = {{{pull, 0, 0, pull * weights[0]}, {0, pull, 0, pull * weights[1]}, {0, 0, pull, pull * weights[2]}}};
    for (const LogisticCase& one : cases) {
      const double chance = one.Chance(weights);
      for (size_t i = 0; i < weights.size(); ++i) {
        for (size_t j = 0; j < weights.size(); ++j) rows[i][j] += chance * (1 - chance) * one.inputs[i] * one.inputs[j];
        rows[i].back() += (chance - (one.happened ? 1 : 0)) * one.inputs[i];
      }
    }
    const LogisticWeights change = Solve(rows);
    const double length = std::hypot(change[0], change[1], change[2]);
    for (size_t i = 0; i < weights.size(); ++i) weights[i] -= change[i] * kLongestStep / std::max(length, kLongestStep);
    if (length < kSettled) break;
  }
  return weights;
}

}  // namespace reel::internal
