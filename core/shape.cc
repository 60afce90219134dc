#include "reel/core/shape.h"

#include <algorithm>
#include <ostream>

#include <absl/strings/str_join.h>

#include "reel/core/error.h"

namespace reel {

Shape::Shape(std::span<const int64_t> dims) : rank_(static_cast<int>(dims.size())) {
  Require(dims.size() <= kMaxRank, "Shape", dims.size(), " dimensions, but at most ", kMaxRank,
          " are supported");
  int64_t bits = 0;
  for (int axis = 0; axis < rank_; ++axis) bits |= dims_[axis] = dims[axis];
  // Nearly every shape is so small that it needs no division.
  if (bits >= 0 && bits < (int64_t{1} << 14)) return;
  int64_t room = int64_t{1} << 59;  // so that a size in bytes cannot overflow either
  for (const int64_t dim : dims) {
    Require(dim >= 0, "Shape", *this, " has a negative size");
    Require(dim <= room, "Shape", *this, " is too large");
    room /= std::max<int64_t>(dim, 1);
  }
}

int64_t Shape::operator[](int axis) const {
  Require(axis >= 0 && axis < rank_, "Shape", *this, " has no axis ", axis);
  return dims_[axis];
}

Shape Shape::WithRows(int64_t rows) const {
  Require(rank_ > 0, "Shape", "a scalar has no rows");
  std::array dims = dims_;
  dims[0] = rows;
  return Shape(std::span(dims).first(rank_));
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << '[' << absl::StrJoin(shape.dims(), ", ") << ']';
}

}  // namespace reel
