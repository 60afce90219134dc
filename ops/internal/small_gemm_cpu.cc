// The right factor is taken a panel at a time: up to 128 rows of a few vectors each, which stay in
// the first cache while all rows of the left factor pass. That one is read in place, one float at a
// time, so it may as well be transposed.
#include "reel/ops/internal/small_gemm_cpu.h"

#include "reel/core/internal/cpu_lanes.h"

namespace reel::internal {

SmallProduct SmallProduct::Part(RowRange rows, RowRange cols) const {
  return {.size = {rows.size(), cols.size(), size.depth},
          .a = a.From(rows.begin, 0),
          .b = b.From(0, cols.begin),
          .out = out.From(rows.begin, cols.begin),
          .start = start.data != nullptr ? start.From(rows.begin, cols.begin) : start};
}

SmallProduct SmallProduct::Terms(RowRange depths) const {
  return {.size = {size.rows, size.cols, depths.size()},
          .a = a.From(0, depths.begin),
          .b = b.From(depths.begin, 0),
          .out = out,
          .start = start};
}

#ifdef __x86_64__
namespace {

constexpr int64_t kPanelDepth = 128;
// The sums of six rows of a panel take three quarters of the registers: 12 of 16, or 24 of 32.
// A narrower panel takes more rows, to have enough sums under way.
template <typename Lanes>
constexpr int kMostVectors = Lanes::kCols / 4;
template <typename Lanes, int kVectors>
constexpr int kRowsAtOnce = kVectors < kMostVectors<Lanes> ? 8 : 6;

// The products of kRows rows of `a` with a panel, row by row.
template <typename Lanes, int kVectors, int kRows>
auto SumInRegisters(HostBlock<const float> a, const float* panel, int64_t depth) {
  const int64_t row_step = a.transposed ? 1 : a.stride;
  const int64_t depth_step = a.transposed ? a.stride : 1;
  auto sums = Unrolled<kRows * kVectors>([]<int>() { return Lanes::Of(0); });
  for (int64_t k = 0; k < depth; ++k, panel += kVectors * Lanes::kCols) {
    const auto right =
        Unrolled<kVectors>([&]<int kV>() { return Lanes::Load(panel + kV * Lanes::kCols); });
    const float* left = a.data + k * depth_step;
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = sums[i].PlusProduct(Lanes::Of(left[i / kVectors * row_step]), right[i % kVectors]);
  }
  return sums;
}

// Takes kRows rows at a time from `row` on, and then fewer. Here `b` is a panel.
template <typename Lanes, int kVectors, int kRows = kRowsAtOnce<Lanes, kVectors>>
void MultiplyRowsFrom(const SmallProduct& product, int64_t row) {
  const auto [size, a, b, out, start] = product;
  // Of the vectors in a row, only the last may be cut short.
  const auto count = [last = size.cols - (kVectors - 1) * Lanes::kCols](int vector) {
    return vector + 1 < kVectors ? Lanes::kCols : last;
  };
  for (; row + kRows <= size.rows; row += kRows) {
    float* to = out.data + row * out.stride;
    // So that the result's lines arrive while its sums are taken.
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i) Prefetch(to + i * out.stride, kVectors * Lanes::kCols);
    auto sums = SumInRegisters<Lanes, kVectors, kRows>(a.From(row, 0), b.data, size.depth);
    if (start.data != nullptr) {
      const float* from = start.data + row * start.stride;
#pragma GCC unroll 24
      for (int i = 0; i < kRows * kVectors; ++i) {
        const float* address = from + i / kVectors * start.stride + i % kVectors * Lanes::kCols;
        sums[i] = sums[i] + Lanes::LoadFirst(count(i % kVectors), address);
      }
    }
#pragma GCC unroll 24
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i].StoreFirst(count(i % kVectors),
                         to + i / kVectors * out.stride + i % kVectors * Lanes::kCols);
  }
  if constexpr (kRows > 1)
    MultiplyRowsFrom<Lanes, kVectors, (kRows > 4 ? 4 : kRows / 2)>(product, row);
}

// Copies `b` into rows of kWidth floats. What lies beyond its columns goes to no result.
template <typename Lanes, int kWidth>
void FillPanel(HostBlock<const float> b, GemmSize size, float* panel) {
  if (!b.transposed) {
    for (int64_t k = 0; k < size.depth; ++k) {
      for (int64_t col = 0; col < kWidth; col += Lanes::kCols) {
        Lanes::LoadFirst(size.cols - col, b.From(k, col).data)
            .Store(panel + k * kWidth + col, Route::kCached);
      }
    }
    return;
  }
  constexpr int kSide = EightLanes::kCols;
  for (int64_t col = 0; col < kWidth; col += kSide) {
    for (int64_t k = 0; k < size.depth; k += kSide) {
      const std::array square = EightLanes::Deinterleave(Unrolled<kSide>([&]<int kI>() {
        const float* column = b.From(k, std::min(col + kI, size.cols - 1)).data;
        return EightLanes::LoadFirst(size.depth - k, column);
      }));
#pragma GCC unroll 8
      for (int i = 0; i < kSide; ++i)
        square[i].Store(panel + (k + i) * kWidth + col, Route::kCached);
    }
  }
}

// For a right factor that is no larger than a panel.
template <typename Lanes, int kVectors = kMostVectors<Lanes>>
void MultiplyByPanel(SmallProduct product) {
  constexpr int kWidth = kVectors * Lanes::kCols;
  if constexpr (kVectors > 1) {
    if (product.size.cols <= kWidth - Lanes::kCols)
      return MultiplyByPanel<Lanes, kVectors - 1>(product);
  }
  alignas(sizeof(Lanes)) float panel[kPanelDepth * kWidth];
  if (product.b.transposed || product.b.stride != kWidth || product.size.cols != kWidth) {
    FillPanel<Lanes, kWidth>(product.b, product.size, panel);
    product.b = {panel, kWidth};
  }
  MultiplyRowsFrom<Lanes, kVectors>(product, 0);
}

template <typename Lanes>
void MultiplyByPanels(const SmallProduct& product) {
  constexpr int64_t kWidth = int64_t{kMostVectors<Lanes>} * Lanes::kCols;
  const auto [rows, cols, depth] = product.size;
  for (int64_t k = 0; k < depth; k += kPanelDepth) {
    SmallProduct terms = product.Terms({k, std::min(k + kPanelDepth, depth)});
    if (k > 0) terms.start = {terms.out.data, terms.out.stride};
    for (int64_t col = 0; col < cols; col += kWidth)
      MultiplyByPanel<Lanes>(terms.Part({0, rows}, {col, std::min(col + kWidth, cols)}));
  }
}

[[REEL_AVX512, gnu::flatten, gnu::noinline]] void MultiplyWithAvx512(const SmallProduct& product) {
  MultiplyByPanels<SixteenLanes>(product);
}

[[REEL_AVX2, gnu::flatten, gnu::noinline]] void MultiplyWithAvx2(const SmallProduct& product) {
  MultiplyByPanels<EightLanes>(product);
}

}  // namespace

void SmallGemm(const SmallProduct& product) {
  UsesAvx512() ? MultiplyWithAvx512(product) : MultiplyWithAvx2(product);
}
#else
void SmallGemm(const SmallProduct& /*product*/) {}
#endif

bool SuitsSmallGemm(GemmSize size) {
  constexpr int64_t kMostRightValues = int64_t{1} << 19;
  constexpr int64_t kLongestShortSide = 128;
  return size.depth > 0 && std::min(size.depth, size.cols) <= kLongestShortSide &&
         size.depth * size.cols <= kMostRightValues && HasEightLanes();
}

}  // namespace reel::internal
