#pragma once

#include <cmath>

#include "reel/core/internal/kernel.h"
#include "reel/train/adamw.h"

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
  }

  AdamWOptions options;
  const float* learning_rate;
  int64_t* steps;
  AdamWStep* step;
};

// Flat buffers of one size. Their first `decayed` elements are subject to weight decay.
struct AdamWBuffers {
  Tensor values;
  Tensor gradients;
  Tensor means;
  Tensor squares;
  int64_t decayed;
};

void Tick(CpuContext& context, const AdamWClock& clock);
void Tick(CudaContext& context, const AdamWClock& clock);

void Update(CpuContext& context, const AdamWStep* step, const AdamWBuffers& buffers);
void Update(CudaContext& context, const AdamWStep* step, const AdamWBuffers& buffers);

}  // namespace reel::internal
