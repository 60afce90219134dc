#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "reel/core/tensor.h"
#include "reel/data/feature_space.h"

namespace reel {

// The features of some rows as tensors.
struct Features {
  bool defined() const { return tokens.defined(); }
  Features To(Device device) const;

  // i32 and f32 [rows, width]. The token -1 is unused.
  Tensor tokens;
  Tensor weights;
  // f32 [rows, the length of all vectors], if there are any.
  Tensor vectors;
};

template <typename Visit>
void ForEachTensor(const Visit& visit, Features& features) {
  for (Tensor* tensor : {&features.tokens, &features.weights, &features.vectors}) visit(*tensor);
}

// Makes Features, row by row. The tags or words of a cell each weigh one over the root of their
// number. It passes over terms of other columns, and unknown ones.
class FeaturePacker {
 public:
  // `space` must outlive this. A row has room for so many `times` its width.
  explicit FeaturePacker(const FeatureSpace& space, int64_t times = 1)
      : space_(space), width_(std::max<int64_t>(times * space.width(), 1)) {}

  void Reserve(int64_t rows);
  // Its weights and its vectors are multiplied by `scale`.
  void Add(std::span<const Term> row, float scale = 1);
  // Adds the mean of the tokens of several rows, or of as many of its heaviest as there is room
  // for.
  void AddMean(std::span<const std::span<const Term>> rows);

  // On the CPU, with empty rows up to `rows`. Undefined for an empty space.
  Features Pack(int64_t rows) &&;

 private:
  // These append to a row. All but the first return whether the cell said anything.
  void AppendTokens(std::span<const Term> row);
  bool AppendWords(std::span<const Term> cell, int64_t most);
  bool AppendNumber(const FeatureColumn& column, Term number);
  bool AppendVector(std::span<const Term> cell, std::span<const float> moments);
  void Append(int64_t token, double weight);
  void EndRow();

  const FeatureSpace& space_;
  int64_t width_;
  int64_t rows_ = 0;
  std::vector<int32_t> tokens_;
  std::vector<float> weights_;
  std::vector<float> vectors_;
};

}  // namespace reel
