#include "reel/serve/internal/stored_file.h"

#include <algorithm>
#include <functional>

#include <nlohmann/json.hpp>

#include "reel/core/internal/checksum.h"

namespace reel::internal {
namespace {

constexpr const char* kContentKey = "content";
constexpr const char* kVersionKey = "format_version";
constexpr const char* kChecksumKey = "checksum";
constexpr const char* kIdText = "vocabulary.text";
constexpr const char* kIdOffsets = "vocabulary.offsets";
constexpr const char* kItemCounts = "vocabulary.counts";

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
  if (const std::string version = metadata(kVersionKey, "");
      version != std::to_string(kind.format_version)) {
    // Not a fault of the file, so no older one should be tried in its place.
    return absl::FailedPreconditionError(
        Text("the ", kind.content, " has format version ", Quoted(version),
             ", and this release of Reel reads version ", kind.format_version));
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

absl::Status ReadMetadata(const TensorFile& file, FileKind kind, const char* key,
                          ConfigSchema schema) {
  if (!file.metadata.contains(key)) return Lacks(kind, key);
  REEL_RETURN_IF_ERROR(schema.ReadYaml(file.metadata.at(key), key));
  return schema.Validate();
}

void PutItems(const StoredModel& model, TensorMap& tensors) {
  const std::string_view text = model.items.text();
  const std::span<const int64_t> offsets = model.items.offsets();
  tensors[kIdText] = Tensor::Of(std::vector<uint8_t>(text.begin(), text.end()), Device::Cpu());
  tensors[kIdOffsets] = Tensor::Of(std::vector(offsets.begin(), offsets.end()), Device::Cpu());
  tensors[kItemCounts] = Tensor::Of(model.item_counts, Device::Cpu());
}

absl::Status TakeItems(TensorMap& tensors, StoredModel& model) {
  REEL_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, Take<uint8_t>(tensors, kIdText));
  REEL_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, Take<int64_t>(tensors, kIdOffsets));
  REEL_ASSIGN_OR_RETURN(model.item_counts, Take<int64_t>(tensors, kItemCounts));
  if (offsets.size() < 2 || offsets.front() != 0 || offsets.back() != std::ssize(bytes) ||
      !std::ranges::is_sorted(offsets)) {
    return BadInput(kIdOffsets, " does not divide ", kIdText, " into ids");
  }
  const std::string text(bytes.begin(), bytes.end());
  std::vector<std::string_view> ids;
  for (size_t i = 1; i < offsets.size(); ++i) {
    ids.push_back(std::string_view(text).substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
  }
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end()) {
    return BadInput("the item ids are not distinct and ascending");
  }
  if (model.item_counts.size() != ids.size())
    return BadInput(model.item_counts.size(), " counts do not match ", ids.size(), " items");
  model.items = Vocabulary(ids);
  return absl::OkStatus();
}

}  // namespace reel::internal
