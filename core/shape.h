#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <span>

namespace reel {

// The sizes of a tensor's dimensions. The first counts its rows; `{}` is a scalar.
class Shape {
 public:
  static constexpr int kMaxRank = 4;

  Shape() = default;
  Shape(std::initializer_list<int64_t> dims) : Shape(std::span(dims.begin(), dims.size())) {}
  explicit Shape(std::span<const int64_t> dims);

  int rank() const { return rank_; }
  std::span<const int64_t> dims() const { return {dims_.data(), static_cast<size_t>(rank_)}; }
  int64_t operator[](int axis) const;

  int64_t rows() const { return dims_[0]; }
  // The number of elements in a row.
  int64_t cols() const { return dims_[1] * dims_[2] * dims_[3]; }
  int64_t size() const { return rows() * cols(); }

  Shape WithRows(int64_t rows) const;

  bool operator==(const Shape&) const = default;

 private:
  std::array<int64_t, kMaxRank> dims_ = {1, 1, 1, 1};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace reel
