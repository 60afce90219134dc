// What the model file and the checkpoint share: a version, a checksum, and keys in their metadata.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "reel/core/config.h"
#include "reel/core/internal/status.h"
#include "reel/core/safetensors.h"

namespace reel::internal {

inline constexpr const char* kConfigKey = "config";

struct FileKind {
  // "model" or "checkpoint".
  const char* content;
  // The one that is written. All earlier ones are read too.
  int format_version;
};

absl::Status WriteStoredFile(const std::filesystem::path& path, FileKind kind, TensorFile file);

// Refuses a file of another kind or of a later version, and one that does not match its checksum.
absl::StatusOr<TensorFile> ReadStoredFile(const std::filesystem::path& path, FileKind kind);

// Of a file that ReadStoredFile gave.
int VersionOf(const TensorFile& file);

// Sets the schema's keys from the YAML under `key` in the metadata, and validates them.
absl::Status ReadMetadata(const TensorFile& file, FileKind kind, const char* key,
                          ConfigSchema schema);

// Removes a tensor from `tensors`, and gives its elements.
template <typename T>
absl::StatusOr<std::vector<T>> Take(TensorMap& tensors, const std::string& name) {
  const auto entry = tensors.extract(name);
  if (entry.empty() || entry.mapped().dtype() != DTypeOf<T>()) {
    return BadInput("there is no tensor of ", DTypeOf<T>(), " named ", name);
  }
  return entry.mapped().template ToVector<T>();
}

}  // namespace reel::internal
