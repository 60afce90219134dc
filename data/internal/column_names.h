// Finds a column by its name, its number, or what such a column is usually called.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "reel/data/internal/table.h"

namespace reel::internal {

// Counted from 0, if there is one.
using Column = std::optional<size_t>;

// What a column is for.
struct Role {
  std::string_view name;
  // In lower case and without separators, with spaces between. Those before a bar go before those
  // after it. Any may end in "id" or the like, and then goes before those that do not.
  std::string_view usual_names;
};

inline constexpr Role kUserRole = {"user",
                                   "user uid customer visitor reviewer client member person buyer "
                                   "shopper | username customername account"};
inline constexpr Role kSessionRole = {"session", "session usersession sid"};
inline constexpr Role kItemRole = {
    "item",
    "item iid aid movie product article sku stockcode book track song video business venue news "
    "recipe game app anime content parentasin | asin isbn | artist location poi page post | "
    "itemname productname trackname"};
inline constexpr Role kTimeRole = {
    "time",
    "timestamp ts unixtime unixtimestamp utctimestamp unixreviewtime timems timestampms "
    "eventtimestamp | time datetime eventtime createdat | date eventdate invoicedate orderdate "
    "tdat"};
inline constexpr Role kRatingRole = {"rating", "rating overall stars bookrating | score"};
inline constexpr Role kEventRole = {
    "event",
    "eventtype eventname actiontype behaviortype behaviourtype interactiontype | event action "
    "behavior behaviour interaction | type"};
inline constexpr Role kTitleRole = {"title",
                                    "title movietitle booktitle producttitle itemtitle | name "
                                    "productname prodname itemname | description"};

// "User ID", "userId" and RecBole's "user_id:token" all become "userid".
std::string Simplified(std::string_view name);

// Whether the value of a key such as data.columns.user is a column's number.
bool IsColumnNumber(std::string_view wanted);

// The columns that suit best: those named `wanted`, or if that is empty those with the role's most
// usual name.
std::vector<size_t> ColumnsFor(const Fields& names, const Role& role,
                               const std::string& wanted = "");

// The column that `wanted`, the value of `key`, stands for. If `wanted` is empty, there may be
// none.
absl::StatusOr<Column> FindColumn(const TableForm& form, const Role& role, const std::string& key,
                                  const std::string& wanted);

// An error that lists the columns that there are.
absl::Status NoSuchColumn(const TableForm& form, const Role& role, const std::string& key,
                          const std::string& wanted = "");

// A column's name, or without one its number.
std::string NameOf(const TableForm& form, size_t column);

// Each in quotes, with commas between, and not too many.
std::string Listed(const Fields& texts);

}  // namespace reel::internal
