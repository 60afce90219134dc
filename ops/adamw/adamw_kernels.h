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

// Counts a step, and works out its numbers.
struct AdamWClock {
  REEL_HOST_DEVICE void operator()(int64_t /*only*/) const {
    const auto count = static_cast<double>(++*steps);
    *step = {.beta1 = static_cast<float>(options.beta1),
             .beta2 = static_cast<float>(options.beta2),
             .epsilon = static_cast<float>(options.epsilon),
             .kept = static_cast<float>(1 - *learning_rate * options.weight_decay),
             .step_size = static_cast<float>(*learning_rate / (1 - std::pow(options.beta1, count))),
             .square_correction = static_cast<float>(1 / (1 - std::pow(options.beta2, count)))};
    constexpr double kLeavesNothing = 64;
    const double rate = std::fmin(*learning_rate * options.weight_decay, kLeavesNothing);
    if (decay != nullptr) *decay += static_cast<int64_t>(std::fmax(rate, 0) / kDecayUnit);
  }

  AdamWOptions options;
  const float* learning_rate;
  int64_t* steps;
  int64_t* decay;
  AdamWStep* step;
};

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

void Update(CpuContext& context, const AdamWStep* step, const AdamWBuffers& buffers);
void Update(CudaContext& context, const AdamWStep* step, const AdamWBuffers& buffers);

// `out` may be the table itself, if the rows are all of it.
void ReadRows(CpuContext& context, const TableRows& rows, const Tensor& table, const Tensor& out);
void ReadRows(CudaContext& context, const TableRows& rows, const Tensor& table, const Tensor& out);

void UpdateRows(CpuContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients);
void UpdateRows(CudaContext& context, const AdamWStep* step, const TableRows& rows,
                const Tensor& table, const Tensor& gradients);

}  // namespace reel::internal
