#include "reel/core/part_keys.h"

#include <algorithm>

#include "reel/core/internal/status.h"

namespace reel {
namespace {

std::string PartOf(const std::string& name) { return name.substr(0, name.find('.')); }

struct NamedKeys {
  void Declare(const Keys& keys) const { own.Declare(keys.Section(name)); }

  std::string name;
  OwnKeys& own;
};

}  // namespace

const OwnKeys& PartKeys::Of(const std::string& part, const OwnKeys& otherwise) const {
  const auto found = parts_.find(part);
  return found != parts_.end() ? found->second : otherwise;
}

absl::Status PartKeys::Adopt(const std::string& section, const std::string& part,
                             const OwnKeys& defaults) {
  if (defaults.empty()) return absl::OkStatus();
  NamedKeys keys = {section + "." + part, parts_.try_emplace(part, defaults).first->second};
  ConfigSchema schema(keys);
  for (const auto& [name, kept] : kept_) {
    if (PartOf(name) != part) continue;
    const std::string key = internal::Text(section, ".", name);
    schema.Grow(key, kept.is_list);
    REEL_RETURN_IF_ERROR(schema.Set(key, kept.words, "the stored config"));
  }
  std::erase_if(kept_, [&](const auto& entry) { return PartOf(entry.first) == part; });
  return schema.Validate();
}

absl::Status PartKeys::AdoptLike(const std::string& section, const PartKeys& other) {
  for (const auto& [part, own] : other.parts_) REEL_RETURN_IF_ERROR(Adopt(section, part, own));
  return absl::OkStatus();
}

void PartKeys::KeepOnly(const std::vector<std::string>& parts) {
  const auto is_other = [&](const auto& entry) {
    return std::ranges::count(parts, PartOf(entry.first)) == 0;
  };
  std::erase_if(parts_, is_other);
  std::erase_if(kept_, is_other);
}

absl::Status PartKeys::CheckAdopted(const std::string& section) const {
  if (kept_.empty()) return absl::OkStatus();
  return internal::BadInput("the stored config sets ", section, ".", kept_.begin()->first,
                            ", but no part of this program has that key");
}

void PartKeys::Declare(Keys section) {
  ConfigSchema& schema = *section.schema_;
  for (auto& [part, own] : parts_) {
    // Otherwise a program without the part could not tell its keys from slips.
    const std::string name = section.FullName(part);
    Require(schema.Find(name) == nullptr && !schema.IsSection(name) && PartOf(part) == part, "Keys",
            name, " is taken or has a dot, so a part with keys of its own needs another name");
    own.Declare(section.Section(part));
  }
  for (auto& [name, kept] : kept_) DeclareWords(section, name, kept);
  const auto keep = [this, &schema, section](const std::string& name, bool is_list) {
    // Below a key, or beside keys that are known, it is a slip.
    const std::string part = PartOf(name);
    const bool is_kept =
        std::ranges::any_of(kept_, [&](const auto& entry) { return PartOf(entry.first) == part; });
    const bool is_below_key =
        std::ranges::any_of(schema.keys_, [&](const internal::ConfigKey& key) {
          return section.FullName(name).starts_with(key.name + ".");
        });
    if (is_below_key || (!is_kept && schema.IsSection(section.FullName(part)))) return;
    DeclareWords(section, name, kept_[name] = {.words = {""}, .is_list = is_list});
  };
  schema.growths_.push_back({.prefix = section.prefix_, .grow = keep});
}

void PartKeys::DeclareWords(Keys section, const std::string& name, Words& kept) {
  using Key = internal::ConfigKey;
  const auto set = [&kept](const Key::Words& words) {
    kept.words = words;
    return true;
  };
  section.AddKey(name, "",
                 {.accepts = "a value",
                  .set = set,
                  .get = [&kept] { return kept.words; },
                  .arity = kept.is_list ? Key::Arity::kList : Key::Arity::kOne,
                  .is_text = true});
}

}  // namespace reel
