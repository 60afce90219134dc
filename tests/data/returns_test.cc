// Returns and removals, which are no events unless a key says so.
#include "reel/data/read/columns/returns.h"

#include <absl/strings/str_cat.h>

#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using ::testing::Pair;
using ::testing::StartsWith;

TEST(ReturnsTest, KnowsTheWaysToWriteANegativeNumber) {
  for (const char* text :
       {"-1",     "-1.0",        "-1,5",   "-.5",     "-0.25",   "- 2",    "-1,200.00",
        "-1 200", "-1\u202F200", "-1E+3",  "-2 kg",   "'-1",     "(3)",    "(1,200.5)",
        "(-3)",   "3-",          "3,000-", "\u22121", "\u20131", "3\u2212"})
    EXPECT_TRUE(internal::IsNegative(text)) << text;
  for (const char* text :
       {"",   "1", "+1", "1.5", "1e-3", "0",   "-0", "-0.00",    "-0e5", "(0)",  "0-", "-",
        "--", "(", "()", "'",   "3-5",  "-3-", "(3", "(6 pack)", "n/a",  "-inf", "A-"})
    EXPECT_FALSE(internal::IsNegative(text)) << text;
}

TEST(ReturnsTest, KnowsTheirTypesFromFalseFriends) {
  for (const char* type : {"remove_from_cart",
                           "removeFromCart",
                           "REMOVEFROMCART",
                           "Product Removed",
                           "cart:remove",
                           "remove_from_wishlist",
                           "Product Removed from Wishlist",
                           "return",
                           "Returns",
                           "RETURNED",
                           "Customer Return",
                           "return-requested",
                           "refund",
                           "Order Refunded",
                           "partially_refunded",
                           "cancelled",
                           "order.canceled",
                           "Cancellation",
                           "deleteCartItem",
                           "unfavorite"})
    EXPECT_TRUE(internal::IsReturnType(type)) << type;
  for (const char* type :
       {"", "-", "purchase", "cart", "add_to_cart", "Order Completed", "returning_visitor",
        "return_visit", "return customer", "return_to_cart", "view_return_policy", "refundable",
        "non-refund", "remove_filter", "Coupon Removed", "noise_cancelling", "uncancel",
        "Return of the Jedi", "return\u00E9"})
    EXPECT_FALSE(internal::IsReturnType(type)) << type;
  EXPECT_FALSE(internal::IsReturnType("return" + std::string(1000, 's')));
}

TEST(ReturnsTest, ANegativeQuantityIsNoEvent) {
  for (const char* name : {"Quantity", "qty", "UNITS", "quantity_ordered", "Order Qty"}) {
    const std::string table = absl::StrCat("user;item;", name, "\nu;a;2\nu;b;-1,5\nu;c;0\nu;d;\n");
    EXPECT_EQ(Read(table), "u: a c d") << name;
    EXPECT_THAT(ReadingOf(table).skipped, ElementsAre(Pair("return", 1)));
    EXPECT_THAT(ReadingOf(table).files[0].also_used, ElementsAre(name));
  }
  EXPECT_EQ(Read("user,item,units,quantity\nu,a,-1,1\nu,b,1,-1\n"), "u: a");
}

TEST(ReturnsTest, AreFoundInJsonListsAndWindows) {
  EXPECT_EQ(Read(R"({"user": "u", "item": "a", "properties": {"quantity": -1.0}}
{"user": "u", "item": "b", "event": "Product Removed"}
{"user": "u", "item": "c", "properties": {"quantity": null}})"),
            "u: c");
  EXPECT_EQ(Read(R"({"user": "u", "lines": [{"sku": "a", "qty": -1}, {"sku": "b", "qty": 2}]})"),
            "u: b");
  EXPECT_EQ(Read("user,items,quantities\nu,a|b|c,1|-1|2\n"), "u: a c");
  EXPECT_EQ(Read("user,item,history,qty\nu,c,a|b,-1\nu,d,b|c,1\n"), "u: a b d");
}

TEST(ReturnsTest, AColumnInDoubtGoesUnused) {
  for (const char* name : {"balance", "units_code", "stock_quantity", "inventory.quantity"})
    EXPECT_EQ(Read(absl::StrCat("user,item,", name, "\nu,a,-1\nu,b,1\n")), "u: a b") << name;
  const std::string two = "user,item,qty,quantity\nu,a,-1,1\nu,b,1,1\n";
  EXPECT_EQ(Read(two), "u: a b");
  EXPECT_THAT(ReadingOf(two).warnings, ElementsAre(HasSubstr("could be the quantity")));
  EXPECT_THAT(ReadingOf("user,item,qty,quantity\nu,a,1,1\n").warnings, IsEmpty());
  EXPECT_EQ(Read("user,item,event,action\nu,a,return,buy\nu,b,buy,return\n"), "u: a b");
  EXPECT_EQ(Read("user,action\nu,open\nu,cancel\n", {.columns = {.item = "action"}}),
            "u: open cancel");
  EXPECT_EQ(Read("user,units\nu,-1\nu,2\n", {.columns = {.item = "units"}}), "u: -1 2");
}

TEST(ReturnsTest, TheirTypeIsNoEventUnlessItIsListed) {
  const std::string table =
      "user,item,kind,qty\nu,a,buy,1\nu,b,refund,-1\nu,c,buy,-1\nu,d,view,\nu,e,cancel,1\n";
  LogSource source = {.columns = {.event = "kind"}};
  EXPECT_EQ(Read(table, source), "u: a d");
  EXPECT_EQ(ReadingOf(table, source).DescribeSkipped(), "3 returned or removed");
  EXPECT_EQ(ReadingOf(table, source).event_types.at("refund"), 1);
  source.filter.events = {"buy", "refund"};
  EXPECT_EQ(Read(table, source), "u: a b");
  EXPECT_THAT(ReadingOf(table, source).skipped,
              ElementsAre(Pair("event_type", 1), Pair("return", 2)));
}

TEST(ReturnsTest, AKeyKeepsThemInLaterLogsToo) {
  const std::string table = "user,item,event,qty\nu,a,buy,1\nu,b,return,1\nu,c,buy,-1\n";
  const LogSource keeping = {.filter = {.keep_returns = true}};
  EXPECT_EQ(Read(table, keeping), "u: a b c");
  const LogReading reading = ReadingOf(table, keeping);
  EXPECT_THAT(reading.files[0].also_used, IsEmpty());
  EXPECT_EQ(Read(table, reading.rules.Source()), "u: a b c");
  EXPECT_EQ(Read(table, ReadingOf("user,item\nu,a\n").rules.Source()), "u: a");
  EXPECT_THAT(ReadingOf(table, {.filter = {.events = {"buy"}, .keep_returns = true}}).skipped,
              ElementsAre(Pair("event_type", 1)));
}

TEST(ReturnsTest, MakeNothingSeenButLeaveTheirUser) {
  const ScratchDirectory directory;
  LogSource source = {.paths = {directory.Write("log",
                                                "user,item,event\nu,a,return\nu,a,buy\nu,b,return\n"
                                                "u,c,view\nv,b,buy\nv,c,buy\nw,a,refund\n")},
                      .cache = directory.Path("cache")};
  const auto seen_by_first = [](const Log& log) {
    std::string ids;
    for (const int32_t item : log.history(0).also_seen) ids += item < 0 ? "" : log.items()[item];
    return ids;
  };
  for (const bool filters : {false, false, true, true}) {
    if (filters) source.filter.events = {"buy"};
    LogReading reading;
    const Log log = Must(ReadLog(source, reading));
    EXPECT_EQ(Described(log.WithIdleUsers()), filters ? "u: a; v: b c; w:" : "u: a c; v: b c; w:");
    EXPECT_EQ(log.items().size(), 3);
    EXPECT_EQ(seen_by_first(log), filters ? "c" : "");
    // The purchase that follows a return would otherwise turn this off.
    EXPECT_EQ(reading.rules.dropped_are_seen, filters ? Toggle::kOn : Toggle::kAuto);
  }
}

TEST(ReturnsTest, TheirDatesStillSettleTheOthers) {
  EXPECT_EQ(Read("user,item,date,qty\nu,a,01/02/2024,1\nu,a,13/02/2024,-1\n"), "u: a@1706745600");
}

TEST(ReturnsTest, ALogOfLittleElseNamesTheKey) {
  const std::string ledger = "user,item,qty\nu,a,-1\nu,b,-1\nu,c,-1\n";
  EXPECT_THAT(Read(ledger), AllOf(HasSubstr("no events"), HasSubstr("keep_returns=true")));
  EXPECT_THAT(ReadingOf(ledger + "u,d,1\n").warnings,
              ElementsAre(AllOf(StartsWith("3 of 4 rows"), HasSubstr("keep_returns=true"))));
}

}  // namespace
}  // namespace reel
