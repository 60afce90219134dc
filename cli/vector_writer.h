#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "reel/cli/output.h"
#include "reel/core/internal/file.h"

namespace reel::cli {

// Writes ids with their vectors, as docs/vectors.md describes. A file that is there stays until
// Finish replaces it.
class VectorWriter {
 public:
  // The end of `path` chooses the format, and "-" prints CSV. `noun` heads the column of ids.
  static absl::StatusOr<VectorWriter> For(const std::string& path, std::string noun, bool raw_ids);

  absl::Status Start(int64_t vectors, int64_t dim);
  absl::Status Add(std::string_view id, std::span<const float> vector);
  absl::Status Finish();

 private:
  enum class Format : uint8_t { kCsv, kJsonLines, kNpy };

  VectorWriter(Format format, std::string noun) : format_(format), noun_(std::move(noun)) {}

  absl::Status Write(std::string_view bytes);

  Format format_;
  std::string noun_;
  IdFormat id_format_ = nullptr;
  std::optional<internal::DraftFile> file_;
  // Beside a .npy file, which has no place for them.
  std::optional<internal::DraftFile> ids_;
};

}  // namespace reel::cli
