#include "reel/ops/internal/row_steps_cpu.h"

#include "reel/ops/dropout/run_cpu.h"
#include "reel/ops/internal/normalized_row_cpu.h"

namespace reel::internal {
namespace {

// Calls `body(group)` for as many of `rows` at a time as are normalised together.
template <typename Body>
void ForEachGroup(RowRange rows, const Body& body) {
  constexpr int64_t kGroup = NormalizedRows<float>::kMost;
  const auto run = [&](int64_t index) {
    const int64_t first = rows.begin + index * kGroup;
    body(RowRange{first, std::min(first + kGroup, rows.end)});
  };
  RunVectorized(run, 0, CeilDiv(rows.size(), kGroup));
}

// values[i] = term(i).
template <typename Term>
void SetRow(float* values, int64_t dim, const Term& term) {
  UpdateRow<float>(nullptr, values, dim, term);
}

}  // namespace

HostSteps::HostSteps(const RowSteps& steps)
    : x_(steps.x),
      norm_(steps.norm),
      silu_(steps.silu),
      factor_(steps.factor),
      kept_scale_(static_cast<float>(1 / (1 - steps.dropout_rate))) {
  if (steps.noise) mask_.emplace(*steps.noise, steps.dropout_rate);
}

inline void HostSteps::Drop(int64_t row, float* values) const {
  if (mask_)
    DropRun(*mask_, mask_->RowKey(row), 0, kept_scale_, static_cast<int>(x_.cols), values, values);
}

template <typename Row>
inline void HostSteps::OnFromNorm(int64_t row, Row x, float* out) const {
  const int64_t dim = x_.cols;
  if (silu_) {
    SetRow(out, dim, [=](int64_t i) { return SiluValue(x[i]); });
  } else {
    SetRow(out, dim, [=](int64_t i) { return x[i]; });
  }
  if (const float* factor = factor_[row]; factor != nullptr)
    SetRow(out, dim, [=](int64_t i) { return factor[i] * out[i]; });
  Drop(row, out);
}

template <typename Row>
inline void HostSteps::BackToNorm(int64_t row, Row x, float* gradient, float* dfactor) const {
  const int64_t dim = x_.cols;
  Drop(row, gradient);
  if (const float* factor = factor_[row]; factor != nullptr) {
    if (silu_) {
      SetRow(dfactor, dim, [=](int64_t i) { return gradient[i] * SiluValue(x[i]); });
    } else {
      SetRow(dfactor, dim, [=](int64_t i) { return gradient[i] * x[i]; });
    }
    SetRow(gradient, dim, [=](int64_t i) { return gradient[i] * factor[i]; });
  }
  if (silu_) SetRow(gradient, dim, [=](int64_t i) { return gradient[i] * SiluSlope(x[i]); });
}

void HostSteps::Apply(RowRange rows, HostBlock<float> out) const {
  const auto to = [&](int64_t row) { return out.From(row - rows.begin, 0).data; };
  ForEachGroup(rows, [&](RowRange group) {
    if (!norm_) {
      for (int64_t row = group.begin; row < group.end; ++row) OnFromNorm(row, x_[row], to(row));
      return;
    }
    const NormalizedRows ys(*norm_, x_[group.begin], x_.stride, group.size(), x_.cols);
    for (int64_t row = group.begin; row < group.end; ++row)
      OnFromNorm(row, ys[row - group.begin], to(row));
  });
}

void HostSteps::ApplyBackward(RowRange rows, HostBlock<float> dout,
                              const Gradients& gradients) const {
  const auto from = [&](int64_t row) { return dout.From(row - rows.begin, 0).data; };
  ForEachGroup(rows, [&](RowRange group) {
    if (!norm_) {
      for (int64_t row = group.begin; row < group.end; ++row) {
        BackToNorm(row, x_[row], from(row), gradients.dfactor[row]);
        UpdateRow(gradients.dx_before[row], gradients.dx[row], x_.cols,
                  [own = from(row)](int64_t i) { return own[i]; });
      }
      return;
    }
    const NormalizedRows ys(*norm_, x_[group.begin], x_.stride, group.size(), x_.cols);
    for (int64_t row = group.begin; row < group.end; ++row)
      BackToNorm(row, ys[row - group.begin], from(row), gradients.dfactor[row]);
    ys.Backward({from(group.begin), dout.stride}, From(gradients.dx_before, group.begin),
                From(gradients.dx, group.begin));
  });
}

}  // namespace reel::internal
