#include "reel/serve/stored_tables.h"

#include <algorithm>
#include <array>

#include "reel/core/internal/bytes.h"
#include "reel/core/internal/status.h"
#include "reel/core/internal/stored_file.h"

namespace reel::internal {
namespace {

constexpr const char* kCatalogue = "catalogue";
constexpr std::array kSpaces = {std::pair("features.items", &FeatureSpaces::items),
                                std::pair("features.events", &FeatureSpaces::events),
                                std::pair("features.users", &FeatureSpaces::users)};

template <typename Stored, typename Values>
Tensor StoredAs(const Values& values) {
  Tensor tensor = Tensor::Empty({std::ssize(values)}, DTypeOf<Stored>(), Device::Cpu());
  std::ranges::copy(values, tensor.data<Stored>());
  return tensor;
}

absl::StatusOr<std::vector<Term>> TakeTerms(TensorMap& tensors, const std::string& name) {
  REEL_ASSIGN_OR_RETURN(const std::vector<int64_t> terms, Take<int64_t>(tensors, name));
  return std::vector<Term>(terms.begin(), terms.end());
}

void PutSpace(const FeatureSpace::Parts& parts, const std::string& name, TensorMap& tensors) {
  std::vector<std::string_view> columns;
  std::vector<uint8_t> kinds;
  for (const auto& [column, kind] : parts.kinds) {
    columns.emplace_back(column);
    kinds.push_back(static_cast<uint8_t>(kind));
  }
  PutIds(Vocabulary(columns), name + ".columns", tensors);
  tensors[name + ".kinds"] = StoredAs<uint8_t>(kinds);
  tensors[name + ".sizes"] = StoredAs<int64_t>(parts.sizes);
  tensors[name + ".terms"] = StoredAs<int64_t>(parts.terms);
  tensors[name + ".moments"] = StoredAs<float>(parts.moments);
}

absl::StatusOr<FeatureSpace> TakeSpace(TensorMap& tensors, const std::string& name) {
  if (!tensors.contains(name + ".kinds")) return FeatureSpace();
  FeatureSpace::Parts parts;
  REEL_ASSIGN_OR_RETURN(const Vocabulary columns, TakeIds(tensors, name + ".columns"));
  REEL_ASSIGN_OR_RETURN(const std::vector<uint8_t> kinds, Take<uint8_t>(tensors, name + ".kinds"));
  if (std::ssize(kinds) != columns.size())
    return BadInput(name, " has not one kind for each column");
  for (int32_t i = 0; i < columns.size(); ++i)
    parts.kinds.emplace(columns[i], static_cast<FeatureKind>(kinds[i]));
  REEL_ASSIGN_OR_RETURN(parts.sizes, Take<int64_t>(tensors, name + ".sizes"));
  REEL_ASSIGN_OR_RETURN(parts.terms, TakeTerms(tensors, name + ".terms"));
  REEL_ASSIGN_OR_RETURN(parts.moments, Take<float>(tensors, name + ".moments"));
  return At(name, FeatureSpace::From(std::move(parts)));
}

}  // namespace

void PutIds(const Vocabulary& ids, const std::string& name, TensorMap& tensors) {
  tensors[name + ".text"] = StoredAs<uint8_t>(ids.text());
  tensors[name + ".offsets"] = StoredAs<int64_t>(ids.offsets());
}

absl::StatusOr<Vocabulary> TakeIds(TensorMap& tensors, const std::string& name) {
  REEL_ASSIGN_OR_RETURN(const std::vector<uint8_t> bytes, Take<uint8_t>(tensors, name + ".text"));
  REEL_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets,
                        Take<int64_t>(tensors, name + ".offsets"));
  if (!Cuts(offsets, std::ssize(bytes)))
    return BadInput(name, ".offsets does not divide ", name, ".text into ids");
  const std::string text(bytes.begin(), bytes.end());
  std::vector<std::string_view> ids;
  for (size_t i = 1; i < offsets.size(); ++i)
    ids.push_back(std::string_view(text).substr(offsets[i - 1], offsets[i] - offsets[i - 1]));
  if (std::ranges::adjacent_find(ids, std::greater_equal()) != ids.end())
    return BadInput("the ids of ", name, " are not distinct and ascending");
  return Vocabulary(ids);
}

void PutFeatures(const FeatureSpaces& spaces, const FeatureTable& items, TensorMap& tensors) {
  for (const auto& [name, member] : kSpaces) {
    if (!(spaces.*member).empty()) PutSpace((spaces.*member).parts(), name, tensors);
  }
  if (items.empty()) return;
  const std::string name = kCatalogue;
  PutIds(items.ids(), name, tensors);
  tensors[name + ".rows"] = StoredAs<int64_t>(items.rows().offsets);
  tensors[name + ".terms"] = StoredAs<int64_t>(items.rows().terms);
}

absl::Status TakeFeatures(TensorMap& tensors, FeatureSpaces& spaces, FeatureTable& items) {
  for (const auto& [name, member] : kSpaces) {
    REEL_ASSIGN_OR_RETURN(spaces.*member, TakeSpace(tensors, name));
  }
  if (spaces.items.empty()) return absl::OkStatus();
  const std::string name = kCatalogue;
  TermLists rows;
  REEL_ASSIGN_OR_RETURN(const Vocabulary ids, TakeIds(tensors, name));
  REEL_ASSIGN_OR_RETURN(rows.offsets, Take<int64_t>(tensors, name + ".rows"));
  REEL_ASSIGN_OR_RETURN(rows.terms, TakeTerms(tensors, name + ".terms"));
  if (!Cuts(rows.offsets, std::ssize(rows.terms)) || rows.size() != ids.size())
    return BadInput(name, ".rows does not divide ", name, ".terms among the items");
  items = FeatureTable(spaces.items.kinds(), ids, std::move(rows));
  return absl::OkStatus();
}

}  // namespace reel::internal
