#include "reel/data/read/columns/column_names.h"

#include <algorithm>
#include <array>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace reel::internal {
namespace {

constexpr int kUnsuited = std::numeric_limits<int>::max();

// How usual a simplified name is for a role. Lower is better.
int RankOf(std::string_view name, const Role& role) {
  constexpr std::array kEndings = {"id", "idx", "uid", "key", "code", "no", "number", "uri"};
  int rank = 0;
  for (const auto word :
       absl::StrSplit(absl::string_view(role.usual_names.data(), role.usual_names.size()), ' ')) {
    const std::string_view usual(word.data(), word.size());
    if (usual == "|") rank += 2;
    if (usual.empty() || !name.starts_with(usual)) continue;
    if (name == usual) return rank + 1;
    // An event's id is not its type, nor is a code of units a quantity.
    if (role.name != kEventRole.name && role.name != kQuantityRole.name &&
        std::ranges::count(kEndings, name.substr(usual.size())) > 0)
      return rank;
  }
  return kUnsuited;
}

// A member of an inner object, such as "properties.product_id", comes after all others.
int UsualRank(const std::string& name, const Role& role) {
  constexpr int kInner = 100;
  if (name.size() > kLongestUsualName) return kUnsuited;
  const int whole = RankOf(Simplified(name), role);
  const size_t dot = name.rfind('.');
  if (whole != kUnsuited || dot == std::string::npos) return whole;
  const int inner = RankOf(Simplified(name.substr(dot + 1)), role);
  return inner == kUnsuited ? inner : kInner + inner;
}

int NamedRank(const std::string& name, const std::string& wanted) {
  if (name == wanted) return 0;
  return !name.empty() && Simplified(name) == Simplified(wanted) ? 1 : kUnsuited;
}

}  // namespace

std::string Simplified(std::string_view name) {
  std::string simple = SnakeCase(name);
  std::erase(simple, '_');
  return simple;
}

bool Alludes(std::string_view name, const Role& role) {
  std::string words = Text("_", SnakeCase(name.substr(0, kLongestUsualName)));
  if (IsNamed(name, "*_@(list|seq|sequence|history)")) words.erase(words.rfind('_'));
  for (size_t joint = 0; joint < words.size(); joint = words.find('_', joint + 1)) {
    const std::string end = Simplified(words.substr(joint));
    const std::string singular = end.substr(0, end.find_last_not_of('s') + 1);
    if (std::min(RankOf(end, role), RankOf(singular, role)) != kUnsuited) return true;
  }
  return false;
}

bool IsColumnNumber(std::string_view wanted) {
  return !wanted.empty() && std::ranges::all_of(wanted, absl::ascii_isdigit);
}

Columns ColumnsFor(const Fields& names, const Role& role, const std::string& wanted) {
  Columns best;
  int best_rank = kUnsuited;
  for (size_t column = 0; column < names.size(); ++column) {
    const int rank =
        wanted.empty() ? UsualRank(names[column], role) : NamedRank(names[column], wanted);
    if (rank < best_rank) best.clear();
    best_rank = std::min(best_rank, rank);
    if (rank == best_rank && rank != kUnsuited) best.push_back(column);
  }
  return best;
}

absl::StatusOr<Column> FindColumn(const Sample& sample, const Role& role, const std::string& key,
                                  const std::string& wanted) {
  const TableForm& form = sample.form;
  if (IsColumnNumber(wanted)) {
    size_t number = 0;
    if (absl::SimpleAtoi(wanted, &number) && number >= 1 && number <= form.width)
      return Column(number - 1);
    return BadInput(key, " is ", wanted, ", but the columns are numbered from 1 to ", form.width);
  }
  const Columns found = ColumnsFor(form.names, role, wanted);
  if (found.size() > 1) return AskWhich(sample, found, role, key);
  if (found.empty() && !wanted.empty()) return NoSuchColumn(sample, role, key, wanted);
  return found.empty() ? Column() : found[0];
}

absl::Status AskWhich(const Sample& sample, const Columns& candidates, const Role& role,
                      const std::string& key) {
  const bool optional = role.name == "time" || role.name == "order";
  return BadInput(sample.Show(candidates), " could be the ", role.name, "; set ", key,
                  " to a column's name or number", optional ? ", or to none" : "");
}

absl::Status NoSuchColumn(const Sample& sample, const Role& role, const std::string& key,
                          const std::string& wanted) {
  return BadInput("found no ", role.name, " column",
                  wanted.empty() ? "" : " named " + Quoted(wanted), " among ",
                  sample.Show({}, ", "), "; set ", key, " to its ",
                  sample.form.names.empty() ? "" : "name or ", "number");
}

}  // namespace reel::internal
