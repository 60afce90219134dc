#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "reel/core/tensor.h"

namespace reel {

using TensorMap = std::map<std::string, Tensor>;

// The contents of a file in the safetensors format.
struct TensorFile {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

// Gives CPU tensors. A file that is damaged or cut short is an error that says how.
absl::StatusOr<TensorFile> ReadSafetensors(const std::filesystem::path& path);

// Takes tensors from any device, and replaces `path` atomically. Equal contents give equal bytes.
absl::Status WriteSafetensors(const std::filesystem::path& path, const TensorFile& file);

}  // namespace reel
