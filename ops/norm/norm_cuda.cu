// The norms that RowSteps cannot take, which are mostly those of f32 tables.
//
// Up to a warp shares a row. If that gives each thread one aligned pack, the row stays in
// registers. Otherwise they pass over it several times, all but the first in L1. Bound by memory.
#include "reel/core/internal/aligned_matrix.cuh"
#include "reel/core/internal/launch.cuh"
#include "reel/ops/internal/mma/panel.h"
#include "reel/ops/internal/row_steps.h"
#include "reel/ops/norm/norm_kernels.h"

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
  const int64_t cols = tensors.begin()->cols();
  return cols > 0 && cols <= kWarpSize * Pack::kSize &&
         std::ranges::all_of(tensors, AlignedMatrix::Fits);
}

// The forward pass, or with `dy` the backward pass. A thread beyond the row takes part, with zeros.
struct ShortRow {
  __device__ void operator()(int64_t row, RowLanes /*lanes*/) const {
    const bool inside = RowLanes::first_col() < cols;
    const int col = inside ? static_cast<int>(RowLanes::first_col()) : 0;
    const auto sum = [&](float value) { return RowLanes::SumInStep(inside ? value : 0); };
    const AlignedMatrix::Loaded values = x.Fetch(row, col);
    AlignedMatrix::Loaded incoming = {};
    AlignedMatrix::Loaded held = {};
    if (dy) incoming = dy.Fetch(row, col);
    if (before) held = before.Fetch(row, col);

    Pack y = x.Widen(values);
    const float mean = sum(y.Sum()) * mean_weight;
    y = Pack::Generate([&](int i) { return y[i] - mean; });
    const float factor = rsqrtf(sum(y.Dot(y)) * square_weight + epsilon);
    y = y * factor;
    if (dy) {
      const Pack gradient = dy.Widen(incoming);
      const float shift = sum(gradient.Sum()) * mean_weight;
      const float slope = sum(gradient.Dot(y)) * square_weight;
      y = Pack::Generate([&](int i) { return factor * (gradient[i] - shift - y[i] * slope); }) +
          before.Widen(held);
    }
    if (inside) out.Store(row, col, y);
  }

  float mean_weight;
  float square_weight;
  float epsilon;
  int64_t cols;
  AlignedMatrix x, dy, before, out;
};

}  // namespace

void Normalize(CudaContext& context, NormRule rule, const Tensor& x, const Tensor& dy,
               const Gradient::Update& out) {
  if (x.size() > 0 && x.cols() <= RowSteps::kMostNormCols &&
      std::ranges::all_of(std::array{x, dy, out.before, out.after}, Panel::Fits)) {
    const RowSteps steps = {.x = x, .norm = rule};
    dy.defined() ? ApplyStepsBackward(context, steps, dy, {out})
                 : ApplySteps(context, steps, out.after);
    return;
  }
  if (FitsRegisters({x, dy, out.before, out.after})) {
    ForEachRow(
        context, x.rows(), x.cols(),
        ShortRow{static_cast<float>(rule.mean_weight), static_cast<float>(rule.square_weight),
                 static_cast<float>(rule.epsilon), x.cols(), AlignedMatrix(x), AlignedMatrix(dy),
                 AlignedMatrix(out.before), AlignedMatrix(out.after)});
    return;
  }
  const FloatMatrix in(x);
  const FloatMatrix after(out.after);
  if (!dy.defined()) {
    ForEachRow(context, in.rows, in.cols, [=] __device__(int64_t row, RowLanes lanes) {
      const NormalizedRow normalized(rule, in, row, lanes);
      lanes.ForEachPack(in.cols, [&](int64_t col) { after.Store(row, col, normalized.Load(col)); });
    });
    return;
  }
  const FloatMatrix incoming(dy);
  const FloatMatrix before(out.before);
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
      after.Store(row, col,
                  projected * normalized.factor() + (before ? before.Load(row, col) : Pack()));
    });
  });
}

}  // namespace reel::internal
