// Up to a warp shares a row. If that gives each thread one aligned pack, the row stays in
// registers. Otherwise they pass over it several times, all but the first in L1. Bound by memory.
#include "reel/core/internal/aligned_matrix.cuh"
#include "reel/core/internal/launch.cuh"
#include "reel/ops/norm/normalized_pack.cuh"

namespace reel::internal {
namespace {

// One row, seen through its normalisation.
class NormalizedRow {
 public:
  __device__ NormalizedRow(NormRule rule, const FloatMatrix& x, int64_t row, RowLanes lanes)
      : x_(x), row_(row) {
    float sum = 0;
    lanes.ForEachPack(x.cols, [&](int64_t col) { sum += x.Load(row, col).Sum(); });
    mean_ = lanes.Sum(sum) * static_cast<float>(rule.mean_weight);
    float squares = 0;
    lanes.ForEachPack(x.cols, [&](int64_t col) {
      const Pack centered = Centered(col);
      squares += (centered * centered).Sum();
    });
    factor_ = rsqrtf(lanes.Sum(squares) * static_cast<float>(rule.square_weight) +
                     static_cast<float>(rule.epsilon));
  }

  __device__ Pack Load(int64_t col) const { return Centered(col) * factor_; }
  __device__ float factor() const { return factor_; }

 private:
  __device__ Pack Centered(int64_t col) const {
    const Pack pack = x_.Load(row_, col);
    const int count = x_.Remaining(col);
    return Pack::Generate([&](int i) { return i < count ? pack[i] - mean_ : 0.0F; });
  }

  const FloatMatrix& x_;
  int64_t row_;
  float mean_;
  float factor_;
};

bool FitsRegisters(std::initializer_list<Tensor> tensors) {
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return AlignedMatrix::Fits(tensor) && tensor.cols() > 0 &&
           tensor.cols() <= kWarpSize * Pack::kSize;
  });
}

// The forward pass, or with `dy` the backward pass.
struct ShortRow {
  __device__ void operator()(int64_t row, RowLanes lanes) const {
    const bool inside = RowLanes::first_col() < cols;
    const int col = inside ? static_cast<int>(RowLanes::first_col()) : 0;
    const AlignedMatrix::Loaded values = x.Fetch(row, col);
    AlignedMatrix::Loaded incoming = {};
    AlignedMatrix::Loaded before = {};
    if (dy && inside) incoming = dy.Fetch(row, col);
    if (add) before = out.Fetch(row, col);

    const auto sum = [&](float value) { return lanes.Sum(value); };
    const NormalizedPack normalized(weights, x.Widen(values), inside, sum);
    const Pack result =
        dy ? normalized.Backward(dy.Widen(incoming), sum) + out.Widen(before) : normalized.value();
    if (inside) out.Store(row, col, result);
  }

  NormWeights weights;
  int64_t cols;
  AlignedMatrix x, dy, out;
  bool add;
};

void NormalizeShortRows(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
                        const Tensor& out, bool add) {
  ForEachRow(context, x.rows(), x.cols(),
             ShortRow{NormWeights(rule), x.cols(), AlignedMatrix(x), AlignedMatrix(dy),
                      AlignedMatrix(out), add});
}

}  // namespace

void Normalize(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& y) {
  if (FitsRegisters({x, y})) {
    NormalizeShortRows(context, rule, x, {}, y, false);
    return;
  }
  const FloatMatrix in(x);
  const FloatMatrix out(y);
  ForEachRow(context, in.rows, in.cols, [=] __device__(int64_t row, RowLanes lanes) {
    const NormalizedRow normalized(rule, in, row, lanes);
    lanes.ForEachPack(in.cols, [&](int64_t col) { out.Store(row, col, normalized.Load(col)); });
  });
}

void NormalizeBackward(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
                       const Tensor& dx, bool add) {
  if (FitsRegisters({x, dy, dx})) {
    NormalizeShortRows(context, rule, x, dy, dx, add);
    return;
  }
  const FloatMatrix in(x);
  const FloatMatrix incoming(dy);
  const FloatMatrix out(dx);
  ForEachRow(context, in.rows, in.cols, [=] __device__(int64_t row, RowLanes lanes) {
    const NormalizedRow normalized(rule, in, row, lanes);
    float sum = 0;
    float along_y = 0;
    lanes.ForEachPack(in.cols, [&](int64_t col) {
      const Pack gradient = incoming.Load(row, col);
      sum += gradient.Sum();
      along_y += (gradient * normalized.Load(col)).Sum();
    });
    const float shift = lanes.Sum(sum) * static_cast<float>(rule.mean_weight);
    const float slope = lanes.Sum(along_y) * static_cast<float>(rule.square_weight);
    lanes.ForEachPack(in.cols, [&](int64_t col) {
      const Pack gradient = incoming.Load(row, col);
      const Pack y = normalized.Load(col);
      const Pack projected =
          Pack::Generate([&](int i) { return gradient[i] - shift - y[i] * slope; });
      out.StoreOrAdd(row, col, projected * normalized.factor(), add);
    });
  });
}

}  // namespace reel::internal
