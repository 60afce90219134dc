#pragma once

#include <cmath>

#include "reel/core/internal/kernel.h"
#include "reel/ops/adamw/adamw.h"

namespace reel::internal {

// The numbers that all elements share in one step.
struct AdamWStep {
  float beta1;
  float beta2;
  float epsilon;
  float kept;  // what weight decay leaves of a value
  float step_size;
  float square_correction;

  REEL_HOST_DEVICE void Update(bool decays, float gradient, float& mean, float& square,
                               float& value) const {
    mean = beta1 * mean + (1 - beta1) * gradient;
    square = beta2 * square + (1 - beta2) * gradient * gradient;
    value = value * (decays ? kept : 1) -
            step_size * mean / (std::sqrt(square * square_correction) + epsilon);
  }
};

// Rates of decay are summed as whole multiples of this, which loses nothing however long a run is.
constexpr double kDecayUnit = 0x1p-36;

// Counts a step, and works out its numbers for each group of options.
struct AdamWClock {
  REEL_HOST_DEVICE void operator()(int64_t /*only*/) const {
    const auto count = static_cast<double>(++*steps);
    for (int64_t group = 0; group < count_of_groups; ++group) {
      const AdamWOptions& options = groups != nullptr ? groups[group] : only;
      const double rate = *learning_rate * options.lr_scale;
      step[group] = {
          .beta1 = static_cast<float>(options.beta1),
          .beta2 = static_cast<float>(options.beta2),
          .epsilon = static_cast<float>(options.epsilon),
          .kept = static_cast<float>(1 - rate * options.weight_decay),
          .step_size = static_cast<float>(rate / (1 - std::pow(options.beta1, count))),
          .square_correction = static_cast<float>(1 / (1 - std::pow(options.beta2, count)))};
      constexpr double kLeavesNothing = 64;
      const double lost = std::fmin(rate * options.weight_decay, kLeavesNothing);
      if (decay != nullptr) *decay += static_cast<int64_t>(std::fmax(lost, 0) / kDecayUnit);
    }
  }

  // Either several in the device's memory, or this one.
  const AdamWOptions* groups = nullptr;
  int64_t count_of_groups = 1;
  AdamWOptions only;
  const float* learning_rate = nullptr;
  int64_t* steps = nullptr;
  int64_t* decay = nullptr;
  AdamWStep* step = nullptr;
};

// A block's share of an AdamWRun.
struct WeightTile {
  static constexpr int64_t kMostValues = 2048;

  float* values;
  int64_t offset;
  int32_t group;
  int16_t count;
  bool decays;
};

struct AdamWPass {
  const WeightTile* tiles;
  int64_t count;
  const AdamWStep* steps;
  const float* gradients;
  float* means;
  float* squares;
};

// ClipByNorm sums the squares of so many gradients at a time.
constexpr int64_t kSquaresAtOnce = 4096;

// What scales gradients of this norm down to `most`.
REEL_HOST_DEVICE inline float ClipFactor(float norm, float most) {
  return norm <= most ? 1 : most / norm;
}

// Of one row of a table that RowAdamW looks after.
struct RowState {
  // Takes in the mean square of the row's gradient, and returns what to scale that by.
  REEL_HOST_DEVICE float Advance(const AdamWStep& step, float mean_square) {
    square = step.beta2 * square + (1 - step.beta2) * mean_square;
    return step.step_size / (std::sqrt(square * step.square_correction) + step.epsilon);
  }

  // What the decay that the row has missed leaves of it.
  float kept;
  float square;
};

// Some rows of such a table, or without `ids` all of them.
struct TableRows {
  // The table's row at `place`, or -1.
  REEL_HOST_DEVICE int64_t IdAt(int64_t place) const {
    const int64_t id = ids != nullptr ? ids[place] : place;
    return id >= 0 && id < table_rows ? id : -1;
  }

  REEL_HOST_DEVICE float Kept(int64_t id) const {
    return std::exp(static_cast<float>(decayed[id] - *decay) * static_cast<float>(kDecayUnit));
  }
  REEL_HOST_DEVICE RowState StateOf(int64_t id) const { return {Kept(id), squares[id]}; }

  // Notes that a row has been updated.
  REEL_HOST_DEVICE void Finish(int64_t id, const RowState& state) const {
    decayed[id] = *decay;
    squares[id] = state.square;
  }

  int64_t table_rows;
  const int32_t* ids;
  const int64_t* decay;
  int64_t* decayed;
  float* squares;
};

// Keeps an id only where it first comes up.
struct RepeatDropper {
  REEL_HOST_DEVICE void operator()(int64_t i) const {
    kept[i] = first_places[i] == i ? ids[i] : -1;
  }

  const int32_t* ids;
  const int32_t* first_places;
  int32_t* kept;
};

void Tick(CpuContext& context, const AdamWClock& clock);
void Tick(CudaContext& context, const AdamWClock& clock);

void Update(CpuContext& context, const AdamWPass& pass);
void Update(CudaContext& context, const AdamWPass& pass);

// Only a GPU computes in a narrower dtype than its weights have.
void CopyTiles(CudaContext& context, const WeightTile* tiles, int64_t count, const Tensor& flat);

// Both are flat. Each of `sums` is of kSquaresAtOnce values, or of the rest.
void SumSquares(CpuContext& context, const Tensor& values, const Tensor& sums);
void SumSquares(CudaContext& context, const Tensor& values, const Tensor& sums);
void Clip(CpuContext& context, const Tensor& values, const float* norm, float most);
void Clip(CudaContext& context, const Tensor& values, const float* norm, float most);

// `out` may be the table itself, if the rows are all of it.
void ReadRows(CpuContext& context, const TableRows& rows, const Tensor& table, const Tensor& out);
void ReadRows(CudaContext& context, const TableRows& rows, const Tensor& table, const Tensor& out);

void UpdateRows(CpuContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients);
void UpdateRows(CudaContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients);

}  // namespace reel::internal
