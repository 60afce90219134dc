#include "reel/data/read/store/details.h"

#include <array>
#include <charconv>

namespace reel::internal {
namespace {

constexpr int kRadix = 32;

}  // namespace

void AsId(std::span<const Term> terms, std::string& id) {
  id = kNoDetails;
  std::array<char, 16> digits = {};
  for (const Term term : terms)
    id.append(digits.data(), std::to_chars(digits.begin(), digits.end(), term, kRadix).ptr) += '+';
}

TermLists TermsOfIds(const IdArrays& ids) {
  TermLists lists = TermLists::ForDetails();
  for (int32_t index = 0; index < ids.size(); ++index) {
    const std::string_view id = ids[index];
    for (const char* next = id.begin() + 1; next < id.end();)
      next = std::from_chars(next, id.end(), lists.terms.emplace_back(), kRadix).ptr + 1;
    lists.offsets.push_back(std::ssize(lists.terms));
  }
  return lists;
}

}  // namespace reel::internal
