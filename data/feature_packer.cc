#include "reel/data/feature_packer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

namespace reel {

Features Features::To(Device device) const {
  return {tokens.To(device), weights.To(device), vectors.defined() ? vectors.To(device) : Tensor()};
}

void FeaturePacker::Reserve(int64_t rows) {
  tokens_.reserve(rows * width_);
  weights_.reserve(rows * width_);
  vectors_.reserve(rows * space_.vector_length());
}

void FeaturePacker::Add(std::span<const Term> row, float scale) {
  if (space_.empty()) return;
  AppendTokens(row);
  for (float& weight : std::span(weights_).subspan(rows_ * width_)) weight *= scale;
  for (float& element : std::span(vectors_).subspan(rows_ * space_.vector_length()))
    element *= scale;
  EndRow();
}

void FeaturePacker::AddMean(std::span<const std::span<const Term>> rows) {
  if (space_.empty()) return;
  const size_t first = tokens_.size();
  for (const std::span row : rows) AppendTokens(row);
  std::map<int32_t, double> sums;
  for (size_t i = first; i < tokens_.size(); ++i) sums[tokens_[i]] += weights_[i];
  std::vector<std::pair<int32_t, double>> heaviest(sums.begin(), sums.end());
  std::ranges::stable_sort(heaviest, std::greater(), &std::pair<int32_t, double>::second);
  tokens_.resize(first);
  weights_.resize(first);
  for (const auto& [token, sum] : heaviest) Append(token, sum / static_cast<double>(rows.size()));
  EndRow();
}

Features FeaturePacker::Pack(int64_t rows) && {
  if (space_.empty()) return {};
  rows_ = rows - 1;
  EndRow();
  const auto take = [rows](auto& values, int64_t cols) {
    if (cols == 0) return Tensor();
    return Tensor::Of(std::exchange(values, {}), Device::Cpu()).Reshape({rows, cols});
  };
  Features features = {take(tokens_, width_)};
  features.weights = take(weights_, width_);
  features.vectors = take(vectors_, space_.vector_length());
  return features;
}

void FeaturePacker::AppendTokens(std::span<const Term> row) {
  std::span<const float> moments = space_.parts().moments;
  for (size_t i = 0; i < space_.columns().size(); ++i) {
    const FeatureColumn& column = space_.columns()[i];
    const int64_t size = space_.parts().sizes[i];
    const std::span cell = column.In(row);
    bool says = false;
    if (column.kind() == FeatureKind::kVector) {
      says = AppendVector(cell, moments.first(size + 1));
      moments = moments.subspan(size + 1);
    } else if (!cell.empty()) {
      says = column.has_words() ? AppendWords(cell, size) : AppendNumber(column, cell.front());
    }
    if (const int32_t blank = says ? -1 : space_.Find(column.blank()); blank >= 0) Append(blank, 1);
  }
}

bool FeaturePacker::AppendWords(std::span<const Term> cell, int64_t most) {
  const int64_t first = std::ssize(tokens_);
  for (const Term term : cell) {
    if (std::ssize(tokens_) - first == most) break;
    if (const int32_t token = space_.Find(term); token >= 0) tokens_.push_back(token);
  }
  const int64_t count = std::ssize(tokens_) - first;
  if (count > 0) weights_.resize(tokens_.size(), 1 / std::sqrt(static_cast<float>(count)));
  return count > 0;
}

bool FeaturePacker::AppendNumber(const FeatureColumn& column, Term number) {
  const std::span knots = column.Among(space_.parts().terms);
  if (knots.empty()) return false;
  const Term* above = &*std::lower_bound(knots.begin(), knots.end() - 1, number);
  const int64_t token = above - space_.parts().terms.data();
  double share = 1;
  if (above != knots.data() && number < *above) {
    const double low = FeatureColumn::NumberIn(above[-1]);
    share = (FeatureColumn::NumberIn(number) - low) / (FeatureColumn::NumberIn(*above) - low);
    if (!std::isfinite(share)) return false;
    Append(token - 1, 1 - share);
  }
  Append(token, share);
  return true;
}

bool FeaturePacker::AppendVector(std::span<const Term> cell, std::span<const float> moments) {
  // Of an element, in usual lengths of a whole vector.
  constexpr float kFarthest = 4;
  const size_t first = vectors_.size();
  vectors_.resize(first + moments.size() - 1);
  if (2 * cell.size() != moments.size() - 1) return false;
  const auto put = [&](size_t i, float element) {
    const float scaled = (element - moments[i]) / moments.back();
    vectors_[first + i] = std::isnan(scaled) ? 0 : std::clamp(scaled, -kFarthest, kFarthest);
  };
  for (size_t i = 0; i < cell.size(); ++i) {
    const auto [even, odd] = FeatureColumn::ElementsIn(cell[i]);
    put(2 * i, even);
    put(2 * i + 1, odd);
  }
  return !cell.empty();
}

void FeaturePacker::Append(int64_t token, double weight) {
  tokens_.push_back(static_cast<int32_t>(token));
  weights_.push_back(static_cast<float>(weight));
}

void FeaturePacker::EndRow() {
  ++rows_;
  tokens_.resize(rows_ * width_, -1);
  weights_.resize(rows_ * width_);
  vectors_.resize(rows_ * space_.vector_length());
}

}  // namespace reel
