#include "reel/data/internal/column_names.h"

#include <algorithm>
#include <array>
#include <limits>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

namespace reel::internal {
namespace {

constexpr int kUnsuited = std::numeric_limits<int>::max();
constexpr size_t kLongestUsualName = 64;

// How usual a simplified name is for a role. Lower is better.
int RankOf(std::string_view name, const Role& role) {
  constexpr std::array kEndings = {"id", "idx", "uid", "key", "code", "no", "number", "uri"};
  int rank = 0;
  for (const auto word :
       absl::StrSplit(absl::string_view(role.usual_names.data(), role.usual_names.size()), ' ')) {
    const std::string_view usual(word.data(), word.size());
    if (usual == "|") rank += 2;
    if (!name.starts_with(usual)) continue;
    if (name == usual) return rank + 1;
    // An event's id is not its type.
    if (role.name != kEventRole.name && std::ranges::count(kEndings, name.substr(usual.size())) > 0)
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
  std::string simple = absl::AsciiStrToLower(std::string(name.substr(0, name.find(':'))));
  std::erase_if(simple, [](char c) { return absl::ascii_ispunct(c) || absl::ascii_isspace(c); });
  return simple;
}

bool IsColumnNumber(std::string_view wanted) {
  return !wanted.empty() && std::ranges::all_of(wanted, absl::ascii_isdigit);
}

std::vector<size_t> ColumnsFor(const Fields& names, const Role& role, const std::string& wanted) {
  std::vector<size_t> best;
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

absl::StatusOr<Column> FindColumn(const TableForm& form, const Role& role, const std::string& key,
                                  const std::string& wanted) {
  if (IsColumnNumber(wanted)) {
    size_t number = 0;
    if (absl::SimpleAtoi(wanted, &number) && number >= 1 && number <= form.width)
      return Column(number - 1);
    return BadInput(key, " is ", wanted, ", but the columns are numbered from 1 to ", form.width);
  }
  const std::vector<size_t> found = ColumnsFor(form.names, role, wanted);
  if (found.size() == 1) return Column(found[0]);
  if (found.size() > 1) {
    return BadInput("both ", Quoted(form.names[found[0]]), " (column ", found[0] + 1, ") and ",
                    Quoted(form.names[found[1]]), " (column ", found[1] + 1, ") could be the ",
                    role.name, "; set ", key);
  }
  if (wanted.empty()) return Column();
  return NoSuchColumn(form, role, key, wanted);
}

absl::Status NoSuchColumn(const TableForm& form, const Role& role, const std::string& key,
                          const std::string& wanted) {
  if (form.names.empty()) {
    return BadInput("there is no header to find the ", role.name, " column by; set ", key,
                    " to its number, from 1 to ", form.width);
  }
  return BadInput("found no ", role.name, " column",
                  wanted.empty() ? "" : " named " + Quoted(wanted), " among ", Listed(form.names),
                  "; set ", key, " to its name or number");
}

std::string NameOf(const TableForm& form, size_t column) {
  return column < form.names.size() && !form.names[column].empty() ? form.names[column]
                                                                   : std::to_string(column + 1);
}

std::string Listed(const Fields& texts) {
  constexpr size_t kMostListed = 40;
  std::string list;
  for (size_t i = 0; i < std::min(texts.size(), kMostListed); ++i)
    list += (i > 0 ? ", " : "") + Quoted(texts[i]);
  return texts.size() > kMostListed ? list + ", ..." : list;
}

}  // namespace reel::internal
