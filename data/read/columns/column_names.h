// Finds a column by its name, its number, or what such a column is usually called.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "reel/data/read/columns/sample.h"

namespace reel::internal {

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
inline constexpr Role kSessionRole = {"user", "session usersession sid"};
inline constexpr Role kAnonymousRole = {
    "user", "anonymousid anonid userpseudoid domainuserid distinctid cookie | deviceid"};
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
inline constexpr Role kQuantityRole = {
    "quantity",
    "quantity qty quantities | quantityordered qtyordered orderedquantity orderedqty orderquantity "
    "orderqty quantitysold qtysold soldquantity soldqty salesquantity salesqty salequantity "
    "saleqty "
    "quantitypurchased qtypurchased purchasequantity purchaseqty itemquantity itemqty "
    "productquantity productqty lineitemquantity linequantity lineqty netquantity netqty | units "
    "unitsordered unitssold unitsales netunits"};
inline constexpr Role kTitleRole = {"title",
                                    "title movietitle booktitle producttitle itemtitle | name "
                                    "productname prodname itemname | description"};

// Usual names that as often belong to an event's setting, or to its item's or its user's record.
inline constexpr const char* kDoubtfulName =
    "@(?(*_)@(app|aid|game|content|business|venue|track|artist|location|poi|page|post|client|"
    "account|member)?(_)?(id)|created_at|date)";

// "User ID", "userId" and RecBole's "user_id:token" all become "userid".
std::string Simplified(std::string_view name);
// Whether a name ends in one of the role's, as "ti_sku" and "sequence_item_ids" do.
bool Alludes(std::string_view name, const Role& role);

// Whether the value of a key such as data.columns.user is a column's number.
bool IsColumnNumber(std::string_view wanted);

// The columns that suit best: those named `wanted`, or if that is empty those with the role's most
// usual name.
Columns ColumnsFor(const Fields& names, const Role& role, const std::string& wanted = "");

// The column that `wanted`, the value of `key`, stands for. If `wanted` is empty, there may be
// none.
absl::StatusOr<Column> FindColumn(const Sample& sample, const Role& role, const std::string& key,
                                  const std::string& wanted);

// Errors that show the candidates, or all the columns, each with a value.
absl::Status AskWhich(const Sample& sample, const Columns& candidates, const Role& role,
                      const std::string& key);
absl::Status NoSuchColumn(const Sample& sample, const Role& role, const std::string& key,
                          const std::string& wanted = "");

}  // namespace reel::internal
