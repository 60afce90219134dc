#include "reel/data/item_file.h"

#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using ::testing::Pair;

TEST(ItemFileTest, ReadsTitlesInManyForms) {
  const ScratchDirectory directory;
  for (const std::string& contents :
       std::vector<std::string>{"movieId,title,genres\n1,\"Café, The\",A|B\n007,Bond,C\n",
                                "1::Caf\xe9, The::A|B\n007::Bond::C\n",
                                "item_id:token\tmovie_title:token_seq\n1\tCafé, The\n007\tBond\n",
                                "Name;ID\n;1\nCafé, The;1\nBond;007\nLater;007\n",
                                Gzipped("{\"asin\": 1, \"title\": \"Café, The\"}\n{\"asin\": "
                                        "\"007\", \"title\": \"Bond\"}\n")}) {
    EXPECT_THAT(Must(ReadTitles({directory.Write("items", contents)})),
                ElementsAre(Pair("007", "Bond"), Pair("1", "Café, The")))
        << contents;
  }
  const std::string path = directory.Write("items", "sku,label\n1,Tea\n");
  EXPECT_THAT(
      Outcome(ReadTitles({path})),
      HasSubstr(
          "items:1: found no title column among \"sku\", \"label\"; set titles.columns.title"));
  EXPECT_THAT(Must(ReadTitles({.path = path, .title_column = "label"})),
              ElementsAre(Pair("1", "Tea")));
  EXPECT_THAT(Outcome(ReadTitles({directory.Write("items", "id,title\n1,a\n2\n")})),
              HasSubstr("items:3: expected 2 fields"));
}

TEST(ItemFileTest, ReadsListsOfIds) {
  const ScratchDirectory directory;
  for (const char* contents : {"\uFEFF007\r\n\r\n a,b \r\n", "\"007\"\n\"a,b\"",
                               "item_id\n007\n\"a,b\"\n", "left;sku\n0;007\n0;a,b\n"})
    EXPECT_THAT(Must(ReadItemIds(directory.Write("ids", contents))), ElementsAre("007", "a,b"))
        << contents;
  EXPECT_THAT(Outcome(ReadItemIds(directory.Path("absent"))), HasSubstr("cannot open"));
  EXPECT_THAT(Must(SplitIds("--deny", "007, \"a,b\",")), ElementsAre("007", "a,b"));
  EXPECT_EQ(Outcome(SplitIds("--deny", "\"a")), "--deny: a quote is opened and never closed");
}

}  // namespace
}  // namespace reel
