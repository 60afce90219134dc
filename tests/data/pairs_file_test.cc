#include "reel/data/read/pairs_file.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

// As "user:item ...", or the error.
std::string PairsIn(const std::string& text, PairSource source = {}) {
  const ScratchDirectory directory;
  source.path = directory.Write("pairs.csv", text);
  const auto pairs = ReadPairs(source, {Vocabulary({"1", "2", "ann"}), "kunde"},
                               {Vocabulary({"1", "7", "Up, up", "jam", "tea"}), "ware"});
  if (!pairs.ok()) return directory.Relative(Outcome(pairs));
  std::string all;
  for (const auto& [user, item] : *pairs) all.append(user).append(":").append(item).append(" ");
  return all;
}

TEST(PairsFileTest, EveryFormGivesTheSameRowsInOrder) {
  constexpr const char* kJson = R"({"user": 2, "item": 7}
{"item": "new", "user": 1}
{"user": 2, "item": 7})";
  for (const char* text : {"2,7\n1,new\n2,7\n", "user,item\n2,7.0\n1,new\n2.0,7\n",
                           "item_id;user_id\r\n7;2\r\nnew;1\r\n7;2\r\n",
                           "user,candidate\n2,7\n1,new\n2,7", "ware\tkunde\n7\t2\nnew\t1\n7\t2\n",
                           "user,rank,item,score\n2,1,7,0.5\n1,1,new,0.5\n2,2,7,0.1\n", kJson})
    EXPECT_EQ(PairsIn(text), "2:7 1:new 2:7 ") << text;
  EXPECT_EQ(PairsIn("user,last_seen,item\n2,jam,new\n"), "2:new ");
  EXPECT_EQ(PairsIn("7,2\n", {.user_column = "2"}), "2:7 ");
  EXPECT_EQ(PairsIn("user,item\n,7\n1,\n"), ":7 1: ");
  EXPECT_EQ(PairsIn("user,item\n"), "");
}

TEST(PairsFileTest, AHeaderAboveWordsIsNoPair) {
  for (const char* header :
       {"", "kunde,ware\n", "kunde,offer\n", "user,an_item\n", "Offers,\n,\nkunde,candidate\n"}) {
    EXPECT_EQ(PairsIn(header + std::string("ann,new\nbob,jam\n")), "ann:new bob:jam ") << header;
  }
  EXPECT_EQ(PairsIn("u9,i9\nu8,i8\n"), "u9:i9 u8:i8 ");
  EXPECT_THAT(PairsIn("left,right\nann,jam\n"),
              AllOf(HasSubstr("pairs.csv:1: "), HasSubstr("could be a header or data")));
}

TEST(PairsFileTest, AListGivesAPairForEachItem) {
  constexpr const char* kJson = R"({"user": "ann", "candidates": ["jam", "new", 7], "k": 3}
{"user": 2, "candidates": ["Up, up"], "k": 1})";
  for (const char* text :
       {"user,items\nann,jam|new|7\n2,\"Up, up\"\n", "user;candidates\nann;jam,new,7\n2;Up, up\n",
        "user\titem\tscore\nann\t['jam', 'new', '7']\t[3, 2, 1]\n2\t['Up, up']\t[1]\n", kJson})
    EXPECT_EQ(PairsIn(text), "ann:jam ann:new ann:7 2:Up, up ") << text;
  EXPECT_EQ(PairsIn("user;item\nann;7,001\n2;1\n"), "ann:7,001 2:1 ");
  EXPECT_EQ(PairsIn(R"({"user": 2, "items": [{"id": 7, "rank": 1}, {"id": "jam", "rank": 2}]})"),
            "2:7 2:jam ");
  EXPECT_EQ(PairsIn("user;items\nann;Up, up\n2;Down, down\n"), "ann:Up, up 2:Down, down ");
}

TEST(PairsFileTest, WithoutAHeaderNoColumnOfItemsIsPassedOver) {
  EXPECT_EQ(PairsIn("ann,jam,0.5\n2,tea,0.25\n"), "ann:jam 2:tea ");
  for (const char* text : {"ann jam tea\n2 tea 7\n", "ann,first,jam\n2,first,tea\n"})
    EXPECT_THAT(PairsIn(text), HasSubstr("candidates.columns.item")) << text;
  EXPECT_EQ(PairsIn("ann,first,jam\n", {.item_column = "3"}), "ann:jam ");
  EXPECT_THAT(PairsIn("jam,ann\ntea,2\n"), HasSubstr("the items seem to come before the users"));
}

TEST(PairsFileTest, AFaultNamesItsPlace) {
  EXPECT_EQ(PairsIn("item\n7\njam\n"), "pairs.csv: it needs a user and an item in each row");
  EXPECT_THAT(PairsIn("user,item\n1,7\n2,7\n2,7,jam\n"), HasSubstr("pairs.csv:4: "));
}

}  // namespace
}  // namespace reel
