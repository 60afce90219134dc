#include "reel/core/internal/stored_file.h"

#include <absl/strings/numbers.h>
#include <nlohmann/json.hpp>

#include "reel/core/internal/checksum.h"

namespace reel::internal {
namespace {

constexpr const char* kContentKey = "content";
constexpr const char* kVersionKey = "format_version";
constexpr const char* kChecksumKey = "checksum";

// It leaves out how the file is laid out, so it survives a copy by another program.
std::string ChecksumOf(const TensorFile& file) {
  Checksum sum;
  for (const auto& [key, value] : file.metadata) {
    if (key != kChecksumKey) sum.Add(key).Add(value);
  }
  for (const auto& [name, tensor] : file.tensors) {
    sum.Add(name)
        .Add(Name(tensor.dtype()))
        .Add(tensor.shape().dims())
        .AddBytes(tensor.raw(), tensor.bytes());
  }
  return sum.ToString();
}

// What a header makes of a text, such as a path, that need not be UTF-8.
std::string AsUtf8(const std::string& text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

absl::Status Lacks(FileKind kind, const char* key) {
  return BadInput("not a Reel ", kind.content, ": its metadata lacks ", key);
}

absl::Status Verify(const TensorFile& file, FileKind kind) {
  const auto metadata = [&](const char* key, const char* otherwise) {
    return file.metadata.contains(key) ? file.metadata.at(key) : otherwise;
  };
  if (!file.metadata.contains(kVersionKey)) return Lacks(kind, kVersionKey);
  if (const std::string content = metadata(kContentKey, kind.content); content != kind.content)
    return BadInput("not a Reel ", kind.content, ", but a ", Quoted(content));
  if (VersionOf(file) < 1 || VersionOf(file) > kind.format_version) {
    // Not a fault of the file, so no older one should be tried in its place.
    return absl::FailedPreconditionError(
        Text("the ", kind.content, " has format version ", Quoted(metadata(kVersionKey, "")),
             ", and this release of Reel reads those up to ", kind.format_version));
  }
  if (file.metadata.contains(kChecksumKey) && metadata(kChecksumKey, "") != ChecksumOf(file)) {
    return BadInput("the ", kind.content,
                    " is damaged: it does not match the checksum in its metadata");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status WriteStoredFile(const std::filesystem::path& path, FileKind kind, TensorFile file) {
  for (auto& [name, tensor] : file.tensors) tensor = tensor.To(Device::Cpu()).Contiguous();
  for (auto& [key, value] : file.metadata) value = AsUtf8(value);
  file.metadata[kContentKey] = kind.content;
  file.metadata[kVersionKey] = std::to_string(kind.format_version);
  file.metadata[kChecksumKey] = ChecksumOf(file);
  return WriteSafetensors(path, file);
}

absl::StatusOr<TensorFile> ReadStoredFile(const std::filesystem::path& path, FileKind kind) {
  REEL_ASSIGN_OR_RETURN(TensorFile file, ReadSafetensors(path));
  REEL_RETURN_IF_ERROR(At(path.string(), Verify(file, kind)));
  return file;
}

int VersionOf(const TensorFile& file) {
  int version = 0;
  return absl::SimpleAtoi(file.metadata.at(kVersionKey), &version) ? version : 0;
}

absl::Status ReadMetadata(const TensorFile& file, FileKind kind, const char* key,
                          ConfigSchema schema) {
  if (!file.metadata.contains(key)) return Lacks(kind, key);
  schema.KeepUnknownParts();
  REEL_RETURN_IF_ERROR(schema.ReadYaml(file.metadata.at(key), key));
  return schema.Validate();
}

}  // namespace reel::internal
