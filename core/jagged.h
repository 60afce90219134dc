#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "reel/core/indices.h"
#include "reel/core/tensor.h"

namespace reel {

// Room to leave in a batch, so that batches of different contents have the same shapes.
struct Capacity {
  int64_t rows = 0;
  int64_t sequences = 0;
};

// How the rows of a batch divide into sequences. Sequence b owns rows offsets[b] to offsets[b + 1].
//
// Rows after the last sequence are spare. Every op leaves finite values in them, no live row
// depends on them, and so they get zero gradient.
class Segments {
 public:
  Segments() = default;

  // Sequences of the given lengths, followed by empty ones and by spare rows up to `capacity`.
  static Segments FromLengths(const std::vector<int64_t>& lengths,
                              std::optional<Capacity> capacity = std::nullopt,
                              Device device = CurrentDevice());

  // The same from offsets, which start at 0 and never fall.
  static Segments FromOffsets(const std::vector<int64_t>& offsets,
                              std::optional<Capacity> capacity = std::nullopt,
                              Device device = CurrentDevice());

  bool defined() const { return offsets_.defined(); }
  // Both counts include the spare ones.
  int64_t rows() const { return owners_.size(); }
  int64_t sequences() const { return offsets().size() - 1; }
  Device device() const { return offsets().device(); }

  // i64 [sequences + 1].
  const Tensor& offsets() const { return offsets_.tensor(); }
  // Their values, as far as Indices::known gives them.
  std::span<const int64_t> known_offsets() const { return offsets_.known(); }
  // i32 [rows]: the sequence that owns each row, or -1.
  const Tensor& owners() const { return owners_; }

  Segments To(Device device) const;

  // Throws unless `other` divides its rows alike. Offsets that only a GPU knows must be the very
  // same tensor.
  void RequireSame(std::string_view op, const Segments& other) const;

 private:
  friend class internal::Handles;

  Indices offsets_;
  Tensor owners_;
};

// A batch of sequences of different lengths, laid end to end without padding.
class Jagged {
 public:
  Jagged() = default;
  // `values` has one row for each row of `segments`, and is on the same device.
  Jagged(Tensor values, Segments segments);

  bool defined() const { return values_.defined(); }
  const Tensor& values() const { return values_; }
  const Segments& segments() const { return segments_; }

  // Other values for the same sequences.
  Jagged With(Tensor values) const;
  Jagged To(Device device) const;
  Jagged Detach() const { return With(values_.Detach()); }

  // Views of `kCount` equal groups of columns.
  template <size_t kCount>
  std::array<Jagged, kCount> Split() const {
    std::array<Jagged, kCount> parts;
    for (size_t part = 0; part < kCount; ++part) parts[part] = Part(part, kCount);
    return parts;
  }

 private:
  friend class internal::Handles;

  Jagged Part(int64_t part, int64_t count) const;

  Tensor values_;
  Segments segments_;
};

namespace internal {

// Lets a template treat a Jagged as its tensor.
inline Tensor ValuesOf(const Jagged& jagged) { return jagged.values(); }
template <typename Other>
Other ValuesOf(const Other& other) {
  return other;
}

// Those of the operands that are Jagged, which must agree. Undefined if none is.
template <typename... Operands>
Segments CommonSegments(std::string_view op, const Operands&... operands) {
  Segments common;
  const auto meet = [&]<typename Operand>(const Operand& operand) {
    if constexpr (std::is_same_v<Operand, Jagged>) {
      if (common.defined()) {
        common.RequireSame(op, operand.segments());
      } else {
        common = operand.segments();
      }
    }
  };
  (meet(operands), ...);
  return common;
}

}  // namespace internal

}  // namespace reel
