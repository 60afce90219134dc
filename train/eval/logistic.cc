#include "reel/train/eval/logistic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reel::internal {
namespace {

// An equation for each weight, with its right side last.
using Equations = std::array<std::array<double, 5>, 4>;

// Their matrix is positive definite, so it needs no pivots.
LogisticWeights Solve(Equations rows) {
  for (size_t pivot = 0; pivot < rows.size(); ++pivot) {
    for (size_t row = 0; row < rows.size(); ++row) {
      const double factor = row == pivot ? 0 : rows[row][pivot] / rows[pivot][pivot];
      for (size_t col = 0; col < rows[row].size(); ++col)
        rows[row][col] -= factor * rows[pivot][col];
    }
  }
  LogisticWeights solution;
  for (size_t i = 0; i < rows.size(); ++i) solution[i] = rows[i].back() / rows[i][i];
  return solution;
}

}  // namespace

double LogisticCase::Chance(const LogisticWeights& weights) const {
  return 1 /
         (1 + std::exp(-std::inner_product(inputs.begin(), inputs.end(), weights.begin(), offset)));
}

// By Newton's method, with short steps so that it cannot overshoot far.
LogisticWeights FitLogistic(std::span<const LogisticCase> cases, double deviation) {
  constexpr int kMostSteps = 50;
  constexpr double kLongestStep = 0.5;
  constexpr double kSettled = 1e-7;
  const double pull = 1 / (deviation * deviation);
  LogisticWeights weights = {};
  for (int step = 0; step < kMostSteps; ++step) {
    Equations rows = {};
    for (size_t i = 0; i < weights.size(); ++i) {
      rows[i][i] = pull;
      rows[i].back() = pull * weights[i];
    }
    for (const LogisticCase& one : cases) {
      const double chance = one.Chance(weights);
      for (size_t i = 0; i < weights.size(); ++i) {
        for (size_t j = 0; j < weights.size(); ++j)
          rows[i][j] += chance * (1 - chance) * one.inputs[i] * one.inputs[j];
        rows[i].back() += (chance - (one.happened ? 1 : 0)) * one.inputs[i];
      }
    }
    const LogisticWeights change = Solve(rows);
    const double length =
        std::sqrt(std::inner_product(change.begin(), change.end(), change.begin(), 0.0));
    for (size_t i = 0; i < weights.size(); ++i)
      weights[i] -= change[i] * kLongestStep / std::max(length, kLongestStep);
    if (length < kSettled) break;
  }
  return weights;
}

}  // namespace reel::internal
