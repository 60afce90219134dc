#include "reel/data/read/vector_file.h"

#include <cstring>
#include <map>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "reel/core/internal/bytes.h"
#include "reel/core/internal/file.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/yaml.h"
#include "reel/core/safetensors.h"

namespace reel::internal {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  std::string type;
  bool by_column = false;
  std::vector<int64_t> shape;
};

// It is a dictionary of Python's, which is YAML once its tuple is a list.
NpyHeader ParseNpyHeader(std::string_view text) {
  NpyHeader header;
  const auto root = ParseYaml(absl::StrReplaceAll(std::string(text), {{"(", "["}, {")", "]"}}), "");
  if (!root.ok()) return header;
  for (const auto& [key, line, value] : (*root)->entries) {
    if (key == "descr") header.type = value->text;
    if (key == "fortran_order") header.by_column = value->text == "True";
    for (const YamlNode::Pointer& size :
         key == "shape" ? value->elements : decltype(value->elements)()) {
      if (!absl::SimpleAtoi(size->text, &header.shape.emplace_back())) return {};
    }
  }
  return header;
}

absl::StatusOr<Tensor> ParseNpy(std::string_view bytes) {
  const std::map<std::string, DType> floats = {
      {"<f2", DType::kF16}, {"<f4", DType::kF32}, {"<f8", DType::kF64}};
  ByteReader reader(bytes);
  if (reader.Take(kNpyMagic.size()) != kNpyMagic) return BadInput("this is not a .npy file");
  const bool is_short = reader.Number<uint16_t>() == 1;
  const auto [type, by_column, shape] =
      ParseNpyHeader(reader.Take(is_short ? reader.Number<uint16_t>() : reader.Number<uint32_t>()));
  if (!floats.contains(type) || shape.size() != 2 || shape[0] <= 0 || shape[1] <= 0)
    return BadInput("expected a matrix of float16, float32 or float64");
  const size_t elements = reader.left() / SizeOf(floats.at(type));
  if (elements % shape[0] != 0 || std::cmp_not_equal(elements / shape[0], shape[1]))
    return BadInput("the file is cut short, or does not hold ", shape[0], " rows of ", shape[1]);

  const Tensor stored = Tensor::Empty({shape[by_column ? 1 : 0], shape[by_column ? 0 : 1]},
                                      floats.at(type), Device::Cpu());
  std::memcpy(stored.raw(), reader.Take(reader.left()).data(), stored.bytes());
  Tensor matrix = stored.To(DType::kF32);
  if (!by_column) return matrix;
  Tensor turned = matrix.EmptyLike({shape[0], shape[1]}, DType::kF32);
  const std::span from = matrix.span<const float>();
  const std::span to = turned.span<float>();
  for (size_t i = 0; i < elements; ++i) to[i % shape[0] * shape[1] + i / shape[0]] = from[i];
  return turned;
}

}  // namespace

absl::StatusOr<Tensor> ReadVectors(const std::string& path) {
  if (path.ends_with(".npy")) {
    REEL_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
    return At(path, ParseNpy(bytes));
  }
  if (!path.ends_with(".safetensors"))
    return BadInput(path, ": vectors must be in a .npy or a .safetensors file");
  REEL_ASSIGN_OR_RETURN(TensorFile file, ReadSafetensors(path));
  std::erase_if(file.tensors, [](const auto& entry) {
    return entry.second.rank() != 2 || !IsFloat(entry.second.dtype());
  });
  if (file.tensors.size() != 1)
    return BadInput(path, ": expected one matrix of floats, and found ", file.tensors.size());
  return file.tensors.begin()->second.To(DType::kF32);
}

}  // namespace reel::internal
