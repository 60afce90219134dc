// The format: the length of a JSON header as 8 little-endian bytes, the header, and then the
// tensors' bytes without gaps.
#include "reel/core/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "reel/core/error.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/math.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::Quoted;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMostHeaderBytes = 100'000'000;  // as in the format's reference reader
constexpr int kMostNesting = 4;
constexpr const char* kMetadataKey = "__metadata__";

std::string FormatName(DType dtype) { return absl::AsciiStrToUpper(std::string(Name(dtype))); }

DType ParseDType(const std::string& name) {
  for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16, DType::kF64, DType::kU8,
                            DType::kI32, DType::kI64}) {
    if (FormatName(dtype) == name) return dtype;
  }
  Fail("dtype", Quoted(name), " is not supported");
}

Tensor ParseTensor(const std::string& name, const json& entry, std::string_view data) {
  const DType dtype = ParseDType(entry.at("dtype"));
  const Shape shape(entry.at("shape").get<std::vector<int64_t>>());
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  Require(begin <= end && end - begin == static_cast<uint64_t>(shape.size() * SizeOf(dtype)),
          Quoted(name), "bytes ", begin, " to ", end, " do not hold ", dtype, shape);
  Require(end <= data.size(), Quoted(name), "the file ends before this tensor does");
  Tensor tensor = Tensor::Empty(shape, dtype, Device::Cpu());
  if (begin < end) std::memcpy(tensor.raw(), data.data() + begin, end - begin);
  return tensor;
}

// Throws Error or json::exception.
TensorFile Parse(std::string_view bytes) {
  uint64_t length = 0;
  Require(bytes.size() >= sizeof(length), "header", "the file has only ", bytes.size(), " bytes");
  std::memcpy(&length, bytes.data(), sizeof(length));
  bytes.remove_prefix(sizeof(length));
  Require(length <= std::min<uint64_t>(bytes.size(), kMostHeaderBytes), "header", "a length of ",
          length, " bytes does not fit the file");
  const json header = json::parse(bytes.substr(0, length), [](int depth, auto, const json&) {
    Require(depth <= kMostNesting, "header", "nested too deeply");
    return true;
  });
  Require(header.is_object(), "header", "not a JSON object");

  const std::string_view data = bytes.substr(length);
  TensorFile file;
  uint64_t claimed = 0;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadataKey) {
      entry.get_to(file.metadata);
      continue;
    }
    const Tensor& tensor = file.tensors[name] = ParseTensor(name, entry, data);
    claimed += tensor.bytes();
    Require(claimed <= data.size(), Quoted(name), "overlaps another tensor");
  }
  Require(claimed == data.size(), "data", data.size() - claimed, " bytes belong to no tensor");
  return file;
}

}  // namespace

absl::StatusOr<TensorFile> ReadSafetensors(const std::filesystem::path& path) {
  REEL_ASSIGN_OR_RETURN(const std::string bytes, internal::ReadFile(path));
  const auto invalid = [&](std::string_view cause) {
    return BadInput(path.string(), ": not a valid safetensors file (", cause, ")");
  };
  try {
    return Parse(bytes);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    return invalid(error.what());
  } catch (const json::exception& error) {
    return invalid(internal::Text("header: ", Quoted(error.what())));
  }
}

absl::Status WriteSafetensors(const std::filesystem::path& path, const TensorFile& file) {
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (const auto& [name, tensor] : file.tensors) {
    tensors.emplace_back(name, tensor.To(Device::Cpu()).Contiguous());
  }
  // Widest elements first, so that every tensor is aligned for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const auto& entry) { return SizeOf(entry.second.dtype()); });

  json header = json::object();
  if (!file.metadata.empty()) header[kMetadataKey] = file.metadata;
  std::vector<std::string_view> pieces(2);
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::span dims = tensor.shape().dims();
    header[name] = {{"dtype", FormatName(tensor.dtype())},
                    {"shape", std::vector(dims.begin(), dims.end())},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    pieces.emplace_back(static_cast<const char*>(tensor.raw()), tensor.bytes());
    offset += tensor.bytes();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(internal::RoundUp(std::ssize(text), sizeof(uint64_t)), ' ');
  const auto length = std::bit_cast<std::array<char, sizeof(uint64_t)>>(uint64_t{text.size()});
  pieces[0] = {length.data(), length.size()};
  pieces[1] = text;
  return internal::WriteFileAtomically(path, pieces);
}

}  // namespace reel
