#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "reel/core/tensor.h"

namespace reel::internal {

// The matrix of floats in a .npy file, or the only one in a safetensors file, as f32 on the CPU.
absl::StatusOr<Tensor> ReadVectors(const std::string& path);

}  // namespace reel::internal
