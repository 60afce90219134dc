// The format: the length of a JSON header as 8 little-endian bytes, the header, and then the
// tensors' bytes without gaps.
#include "reel/core/safetensors.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <vector>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include "reel/core/error.h"
#include "reel/core/internal/bytes.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/math.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::BadInput;
using internal::Quoted;
using nlohmann::json;

constexpr uint64_t kMostHeaderBytes = 16 << 20;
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

// A tensor's place among the bytes that follow the header.
struct Entry {
  std::string name;
  DType dtype;
  Shape shape;
  uint64_t begin;
  uint64_t end;
};

Entry ParseEntry(const std::string& name, const json& entry) {
  const DType dtype = ParseDType(entry.at("dtype"));
  const Shape shape(entry.at("shape").get<std::vector<int64_t>>());
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  Require(begin <= end && end - begin == static_cast<uint64_t>(shape.size() * SizeOf(dtype)),
          Quoted(name), "bytes ", begin, " to ", end, " do not hold ", dtype, shape);
  return {name, dtype, shape, begin, end};
}

// Reads a file front to back, and allocates for nothing that the file does not hold. Its methods
// throw Error or json::exception.
class Parser {
 public:
  Parser(std::istream& in, uint64_t bytes) : in_(in), left_(bytes) {}

  TensorFile Parse() {
    const json header = ReadHeader();
    TensorFile file;
    std::vector<Entry> entries;
    for (const auto& [name, entry] : header.items()) {
      if (name == kMetadataKey) {
        entry.get_to(file.metadata);
      } else {
        entries.push_back(ParseEntry(name, entry));
      }
    }
    std::ranges::sort(entries, {},
                      [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
    RequireTiling(entries);
    for (const Entry& entry : entries) {
      const Tensor tensor = Tensor::Empty(entry.shape, entry.dtype, Device::Cpu());
      Read(tensor.raw(), tensor.bytes());
      file.tensors[entry.name] = tensor;
    }
    return file;
  }

 private:
  json ReadHeader() {
    uint64_t length = 0;
    Require(left_ >= sizeof(length), "header", "the file has only ", left_, " bytes");
    Read(&length, sizeof(length));
    Require(length <= left_, "header", "a length of ", length, " bytes does not fit the file");
    Require(length <= kMostHeaderBytes, "header", "longer than the limit of ", kMostHeaderBytes,
            " bytes");
    std::string text(length, ' ');
    Read(text.data(), length);
    // With a callback the parser rescans a parent at the end of each object, so this goes first.
    Require(Nesting(text) <= kMostNesting, "header", "nested too deeply");
    json header = json::parse(text);
    Require(header.is_object(), "header", "not a JSON object");
    return header;
  }

  // How deep the brackets of a JSON text go.
  static int Nesting(std::string_view text) {
    int deepest = 0;
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (c == '\\') ++i;
      if (c == '"') quoted = !quoted;
      if (!quoted && (c == '[' || c == '{')) deepest = std::max(deepest, ++depth);
      if (!quoted && (c == ']' || c == '}')) --depth;
    }
    return deepest;
  }

  void RequireTiling(const std::vector<Entry>& entries) const {
    uint64_t claimed = 0;
    for (const Entry& entry : entries) {
      Require(entry.end <= left_, Quoted(entry.name), "the file ends before this tensor does");
      Require(entry.begin >= claimed, Quoted(entry.name), "overlaps another tensor");
      Require(entry.begin == claimed, "data", entry.begin - claimed, " bytes belong to no tensor");
      claimed = entry.end;
    }
    Require(claimed == left_, "data", left_ - claimed, " bytes belong to no tensor");
  }

  void Read(void* target, uint64_t bytes) {
    Require(in_.read(static_cast<char*>(target), static_cast<std::streamsize>(bytes)).good(),
            "data", "the file cannot be read to its end");
    left_ -= bytes;
  }

  std::istream& in_;
  uint64_t left_;
};

}  // namespace

absl::StatusOr<TensorFile> ReadSafetensors(const std::filesystem::path& path) {
  std::ifstream in(path, std::ios::binary);
  if (!in) return internal::FileError(path, "open", errno);
  if (in.peek(); in.bad()) return internal::FileError(path, "read", errno);
  in.clear();
  const std::streamoff bytes = in.seekg(0, std::ios::end).tellg();
  if (!in.seekg(0)) return internal::FileError(path, "read", errno);
  const auto invalid = [&](std::string_view cause) {
    return BadInput(path.string(), ": not a valid safetensors file (", cause, ")");
  };
  try {
    return Parser(in, bytes).Parse();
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
  std::vector<std::string_view> pieces(1);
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
  const std::string start = internal::Sized(text);
  pieces[0] = start;
  return internal::WriteFileAtomically(path, pieces);
}

}  // namespace reel
