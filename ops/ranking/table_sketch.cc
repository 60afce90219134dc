#include "reel/ops/ranking/table_sketch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <queue>
#include <utility>

#include "reel/core/internal/cpu_lanes.h"

namespace reel {
namespace {

constexpr int kMostByte = 127;
// With that, the products of the widest row add up within 32 bits.
constexpr int kMostWord = 1023;
constexpr int64_t kMostDim = 16384;
// Beyond these, products in f32 could overflow or lose their precision.
constexpr double kLeastLength = 1e-15;
constexpr double kMostLength = 1e15;

struct Rounded {
  float step;
  // The lengths of the values, and of what rounding took from them.
  double length;
  double error;
};

// Rounds `values` to multiples of a step, of which the largest has `most`.
std::optional<Rounded> Round(std::span<const float> values, int most, std::span<int16_t> out) {
  double squares = 0;
  float largest = 0;
  for (const float value : values) {
    squares += double{value} * value;
    largest = std::max(largest, std::abs(value));
  }
  const double length = std::sqrt(squares);
  const bool usable = length == 0 || (length > kLeastLength && length < kMostLength);
  if (!usable) return std::nullopt;
  const float step = largest > 0 ? largest / static_cast<float>(most) : 1;
  double errors = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    out[i] = static_cast<int16_t>(std::rint(values[i] / step));
    const double error = values[i] - double{step} * out[i];
    errors += error * error;
  }
  return Rounded{step, length, std::sqrt(errors)};
}

// One for each item of a group.
using Estimates = std::array<float, TableSketch::kGroup>;

#ifdef __x86_64__
// `bytes` has a line for each pair of columns, with both values of each item side by side.
[[REEL_AVX2]] Estimates Multiply(const int8_t* bytes, std::span<const int16_t> words) {
  constexpr int kVectors = TableSketch::kGroup / 8;
  using Sums = int32_t __attribute__((vector_size(sizeof(__m256i))));
  Sums sums[kVectors] = {};
  for (size_t col = 0; col < words.size(); col += 2, bytes += 2 * TableSketch::kGroup) {
    internal::PrefetchBeyond<1>(bytes);
    int32_t pair = 0;
    std::memcpy(&pair, &words[col], sizeof(pair));
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const __m256i values =
          _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes) + i));
      sums[i] += reinterpret_cast<Sums>(_mm256_madd_epi16(values, _mm256_set1_epi32(pair)));
    }
  }
  Estimates products;
  for (int i = 0; i < kVectors; ++i)
    _mm256_storeu_ps(&products[8 * i], _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(sums[i])));
  return products;
}
#else
Estimates Multiply(const int8_t* /*bytes*/, std::span<const int16_t> /*words*/) { return {}; }
#endif

// Items whose scores are known to within bounds. One is out once `k` others surely score more than
// it possibly can.
class Race {
 public:
  explicit Race(int64_t k) : k_(k) {}

  bool RulesOut(float most) const { return most < bar_; }

  [[gnu::noinline]] void Enter(int32_t item, float least, float most) {
    entrants_.emplace_back(item, most);
    surely_.push(least);
    if (std::ssize(surely_) > k_) surely_.pop();
    if (std::ssize(surely_) == k_) bar_ = surely_.top();
  }

  std::vector<int32_t> Left() const {
    std::vector<int32_t> left;
    for (const auto& [item, most] : entrants_) {
      if (!RulesOut(most)) left.push_back(item);
    }
    return left;
  }

 private:
  int64_t k_;
  float bar_ = -internal::kInfinity<float>;
  std::priority_queue<float, std::vector<float>, std::greater<>> surely_;
  std::vector<std::pair<int32_t, float>> entrants_;
};

}  // namespace

std::optional<TableSketch> TableSketch::Of(const Tensor& table) {
  const int64_t dim = table.cols();
  if (dim > kMostDim || !internal::HasEightLanes()) return std::nullopt;
  TableSketch sketch;
  sketch.items_ = table.rows();
  sketch.width_ = internal::RoundUp(dim, 2);
  sketch.groups_.resize(internal::CeilDiv(table.rows(), kGroup));
  sketch.bytes_.resize(sketch.groups_.size() * kGroup * sketch.width_);
  // What f32 may lose, both here and in the exact product.
  const double rounding = static_cast<double>(dim + 16) * std::numeric_limits<float>::epsilon();
  const Matrix<const float> rows(table);
  std::vector<int16_t> words(dim);
  for (int64_t item = 0; item < rows.rows; ++item) {
    const std::optional<Rounded> row = Round({rows[item], rows[item] + dim}, kMostByte, words);
    if (!row) return std::nullopt;
    const int64_t member = item % kGroup;
    int8_t* bytes = &sketch.bytes_[(item - member) * sketch.width_ + 2 * member];
    for (int64_t col = 0; col < dim; ++col)
      bytes[col / 2 * 2 * kGroup + col % 2] = static_cast<int8_t>(words[col]);
    Group& group = sketch.groups_[item / kGroup];
    group.steps[member] = row->step;
    group.errors[member] = static_cast<float>(row->error + rounding * row->length);
    sketch.longest_ = std::max(sketch.longest_, static_cast<float>(row->length + row->error));
  }
  return sketch;
}

std::vector<int32_t> TableSketch::Contenders(std::span<const float> query, int64_t k,
                                             std::span<const int32_t> among,
                                             std::span<const int32_t> excluded) const {
  std::vector<uint8_t> eligible(groups_.size() * kGroup);
  if (among.empty()) std::fill_n(eligible.begin(), items_, 1);
  for (const int32_t item : among) eligible[item] = 1;
  for (const int32_t place : excluded) {
    if (place >= 0) eligible[among.empty() ? place : among[place]] = 0;
  }
  // A query that cannot be rounded rules nothing out.
  std::vector<int16_t> words(width_);
  const Rounded rounded =
      Round(query, kMostWord, words).value_or(Rounded{0, 0, internal::kInfinity<double>});
  const auto length = static_cast<float>(rounded.length);
  const auto own_error = static_cast<float>(rounded.error * longest_);

  Race race(k);
  const auto enter = [&](int64_t index) {
    const Group& group = groups_[index];
    const int64_t first = index * kGroup;
    Estimates estimates = Multiply(&bytes_[first * width_], words);
    Estimates errors;
    int left = 0;
    for (int i = 0; i < kGroup; ++i) {
      estimates[i] *= rounded.step * group.steps[i];
      errors[i] = length * group.errors[i] + own_error;
      left += race.RulesOut(estimates[i] + errors[i]) ? 0 : 1;
    }
    for (int i = 0; left > 0 && i < kGroup; ++i) {
      if (!race.RulesOut(estimates[i] + errors[i]) && eligible[first + i] != 0)
        race.Enter(static_cast<int32_t>(first + i), estimates[i] - errors[i],
                   estimates[i] + errors[i]);
    }
  };
  internal::RunVectorized(enter, 0, std::ssize(groups_));
  return race.Left();
}

}  // namespace reel
