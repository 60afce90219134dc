// What exporting does to a log: its order, its parts, its ids, and its rows that are no events.
#include <filesystem>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "reel/data/split.h"
#include "reel/tests/data/logs.h"

namespace reel {
namespace {

using absl::StrCat;
using Rows = std::vector<std::string>;
using ::testing::Pair;

// Oldest first, six rows a day, and no user takes an item twice.
Rows DailyRows(int count) {
  Rows rows;
  rows.reserve(count);
  for (int row = 0; row < count; ++row)
    rows.push_back(StrCat("u", row % 3, ",i", row, ",", 1'700'000'000 + row / 6 * 86'400));
  return rows;
}

std::string TableOf(std::span<const std::string> rows) {
  return StrCat("user,item,time\n", absl::StrJoin(rows, "\n"), "\n");
}

class ExportsTest : public ::testing::Test {
 protected:
  Log ReadAll(const Rows& files, LogSource source = {}) {
    for (const std::string& contents : files)
      source.paths.push_back(directory.Write(StrCat(source.paths.size()), contents));
    return Must(ReadLog(source, reading));
  }

  ScratchDirectory directory;
  LogReading reading;
};

TEST_F(ExportsTest, ANewestFirstFileGivesTheOldestFirstLog) {
  Rows rows = DailyRows(60);
  const std::string clean = Read(TableOf(rows));
  std::ranges::reverse(rows);
  EXPECT_EQ(Read(TableOf(rows)), clean);
  EXPECT_EQ(Described(ReadAll(
                {TableOf(std::span(rows).first(27)), TableOf(std::span(rows).subspan(27))})),
            clean);
  EXPECT_TRUE(reading.newest_first);
  std::ranges::stable_sort(rows, {}, [](const std::string& row) { return row[1]; });
  EXPECT_EQ(Read(TableOf(rows)), clean);
}

TEST_F(ExportsTest, OverlappingFilesGiveTheCleanLog) {
  const Rows rows = DailyRows(600);
  const std::span all(rows);
  for (const auto& [end, start] :
       {std::pair(330, 270), std::pair(331, 268), std::pair(600, 0), std::pair(302, 300)}) {
    EXPECT_EQ(Described(ReadAll({TableOf(all.first(end)), TableOf(all.subspan(start))})),
              Read(TableOf(rows)))
        << end;
    EXPECT_THAT(reading.skipped, ElementsAre(Pair("overlap", end - start)));
  }
}

TEST_F(ExportsTest, PartsThatHappenToShareARowKeepIt) {
  Rows first;
  Rows second;
  for (const std::string& row : DailyRows(600))
    (first.size() == second.size() ? first : second).push_back(row);
  second.push_back(first[100]);
  EXPECT_EQ(ReadAll({TableOf(first), TableOf(second)}).events(), 601);
}

TEST_F(ExportsTest, ReadsPartitionsInTheOrderOfTheirNumbers) {
  for (const char* month : {"2", "10"}) {
    std::filesystem::create_directories(directory.Path(StrCat("log/year=2024/month=", month)));
    directory.Write(StrCat("log/year=2024/month=", month, "/part-0.csv"),
                    StrCat("user,item\nu,", month));
  }
  EXPECT_EQ(Described(Must(ReadLog({{directory.Path("log")}}))), "u: 2 10");
  EXPECT_EQ(Described(Must(ReadLog({{directory.Path("log/year=*")}}))), "u: 2 10");
}

TEST_F(ExportsTest, AWholeNumberIsOneIdInAnySpelling) {
  const Log log = ReadAll(
      {"user,item\n17.0,3.0\n17.0,4.0\n-2.00,1.5\n", "user,item\n17,3\n17-a,03.0\n-2.0,1.50\n"});
  EXPECT_EQ(Described(log), "-2.0: 1.5 1.50; 17: 3 4.0 3; 17-a: 03.0");
  const Vocabulary& items = log.items();
  EXPECT_EQ(items[items.Find("4").value_or(0)], "4.0");
  EXPECT_EQ(items[items.Find("3.00").value_or(0)], "3");
  EXPECT_EQ(items.Find("03"), std::nullopt);
  const Vocabulary other({"3.0", "4", "5"});
  EXPECT_EQ(Described(ReadAll({"user,item\nu,4.0\nu,3\n"}).WithItems(other)), "u: 4 3.0");
  EXPECT_EQ(Union(items, other).size(), items.size() + 1);
}

TEST_F(ExportsTest, WhatProgramsWriteForNothingIsMissing) {
  EXPECT_EQ(Read("user,item\n<NA>,a\nundefined,a\n(not set),a\nu,(not set)\nu,b\nundefine,c\n"),
            "u: b; undefine: c");
}

TEST_F(ExportsTest, APlaceholderIsNoTime) {
  for (const char* time :
       {"9999-12-31 23:59:59", "0001-01-01", "1970-01-01", "0", "1899-12-30", "2099-12-31"}) {
    EXPECT_EQ(Described(ReadAll(
                  {StrCat("user,item,time\nu,a,1700000000\nu,b,", time, "\nu,c,1700000060\n")})),
              "u: a@1700000000 c@1700000060");
    EXPECT_THAT(reading.skipped, ElementsAre(Pair("no_time", 1))) << time;
  }
  EXPECT_EQ(ReadAll({"user,item,time\nu,a,1950-01-01\nu,b,1951-01-01\nu,c,1990-01-01\nu,d,2020-01-"
                     "01\nu,e,2021-01-01\n"})
                .events(),
            5);
}

TEST_F(ExportsTest, AnUnusedMemberMayBreakTheRulesOfJson) {
  EXPECT_EQ(
      Read(R"({"user": "NaN\"", "item": "\ud83d\ude00", "note": "\ud83d", "x": [NaN, -Infinity]})"),
      "NaN\": 😀");
  EXPECT_THAT(Read(R"({"user": 1, "item": "a\ud83d"})"), HasSubstr("the item is not a text"));
  EXPECT_EQ(Read("{\"user\": NaN, \"item\": 1}\n{\"user\": 2, \"item\": 1}"), "2: 1");
}

std::string AlsoSeen(const Log& log, const History& history) {
  std::string ids;
  for (const int32_t item : history.also_seen) ids += item < 0 ? "?" : log.items()[item];
  return ids;
}

TEST_F(ExportsTest, RowsThatAFilterDropsCountAsSeenFromThenOn) {
  const std::string table =
      "user,item,rating\nu,a,5\nu,x,1\nu,b,5\nu,y,1\nu,c,5\nu,z,1\nv,x,5\nv,y,5\nw,a,1\nn,,5\n";
  for (const char* cache : {"", "cache", "cache"}) {
    const Log log = ReadAll(
        {table}, {.filter = {.min_rating = 4}, .cache = *cache == 0 ? "" : directory.Path(cache)});
    EXPECT_EQ(Described(log), "u: a b c; v: x y");
    EXPECT_EQ(AlsoSeen(log, log.history(0)), "xy?");
    const Split split(log);
    EXPECT_EQ(AlsoSeen(log, split.HoldOut(HeldOut::kValidation).histories[0]), "x");
    EXPECT_EQ(AlsoSeen(log, split.HoldOut(HeldOut::kTest).histories[0]), "xy");

    const Log all = log.WithIdleUsers().WithItems(Vocabulary({"a", "b", "c", "x", "y", "z"}));
    EXPECT_EQ(Described(all), "n:; u: a b c; v: x y; w:");
    EXPECT_EQ(AlsoSeen(all, all.history(1)), "xyz");
    EXPECT_EQ(AlsoSeen(all, all.history(3)), "a");
  }
}

TEST_F(ExportsTest, TheDroppedRowsOfAVisitAreSeenAfterItInAnyOrder) {
  Rows last_visit = {"u,c,4,5\n", "u,d,4,5\n", "u,y,4,1\n", "u,z,4,1\n"};
  do {
    const std::string table =
        "user,item,time,rating\nv,x,1,5\nv,y,1,5\nv,z,1,5\nu,a,1,5\nu,b,2,5\nu,x,3,1\n" +
        absl::StrJoin(last_visit, "");
    const Log log = ReadAll({table}, {.filter = {.min_rating = 4}}).WithSortedVisits();
    const Split split(log, {.pace = {.visits = true}});
    EXPECT_EQ(AlsoSeen(log, split.HoldOut(HeldOut::kTest).histories[0]), "x") << table;
    EXPECT_THAT(AlsoSeen(log, log.history(0)), ::testing::AnyOf("xyz", "xzy")) << table;
  } while (std::ranges::next_permutation(last_visit).found);
}

TEST_F(ExportsTest, AUserWhoseRowsAreAllSkippedIsRemembered) {
  const Log log = ReadAll({"user,item,time,rating\nlow,a,0,1\nu,a,1970-01-02,5\nbad,a,soon,5\n"},
                          {.skip_malformed = true, .filter = {.min_rating = 4}});
  EXPECT_EQ(Described(log.WithIdleUsers()), "bad:; low:; u: a@86400");
}

TEST_F(ExportsTest, DroppedRowsChangeNoOtherFilterAndNoShuffle) {
  Random random(1);
  std::string all = "user,item,time,rating\n";
  std::string kept = all;
  for (int count = 0; count < 400; ++count) {
    const bool keeps = random.Below(3) > 0;
    const std::string row = StrCat(random.Below(30), ",", random.Below(8), ",", random.Below(3),
                                   ",", keeps ? 5 : 1, "\n");
    all += row;
    kept += keeps ? row : "";
  }
  const LogSource source = {.shuffle_ties = true,
                            .filter = {.min_rating = 4, .thinning = {7, true}}};
  EXPECT_EQ(Described(ReadAll({all}, source)), Read(kept, source));
  EXPECT_EQ(ReadAll({all}, source).ties(), ReadAll({kept}, source).ties());
}

TEST_F(ExportsTest, ViewsThatLeadToPurchasesDoNotRuleThemOut) {
  const Log log = ReadAll({"user,item,event\nu,a,view\nu,a,buy\nu,b,view\nv,a,view\n"},
                          {.filter = {.events = {"buy"}}});
  EXPECT_THAT(log.history(0).also_seen, IsEmpty());
  EXPECT_EQ(Described(log.WithIdleUsers()), "u: a; v:");
  EXPECT_EQ(reading.rules.dropped_are_seen, Toggle::kOff);

  // With only the day, the view may be listed after its purchase.
  const Log by_day = ReadAll({"user,item,time,event\nu,a,2024-05-01,buy\nu,a,2024-05-01,view\n"},
                             {.filter = {.events = {"buy"}}});
  EXPECT_THAT(by_day.history(0).also_seen, IsEmpty());
}

TEST_F(ExportsTest, NeitherDoubledRowsNorABotAreRepeats) {
  const auto rate = [&](const Rows& rows) {
    return Split(ReadAll({TableOf(rows)})).TrainingRepeatRate();
  };
  Rows rows;
  for (int row = 0; row < 300; ++row) rows.push_back(StrCat("u", row % 30, ",i", row, ",", row));
  Rows doubled = rows;
  doubled.insert(doubled.end(), rows.begin() + 100, rows.begin() + 150);
  for (int row = 0; row < 5000; ++row) doubled.push_back(StrCat("bot,i", row % 2, ",", row));
  EXPECT_EQ(rate(doubled), 0);

  // A fifth of the users come back to one item, and so do sessions that have only a day.
  Rows loyal = rows;
  for (int user = 0; user < 6; ++user) loyal.push_back(StrCat("u", user, ",i", user, ",45"));
  EXPECT_GT(rate(loyal), 0.01);
  Rows sessions;
  for (int row = 0; row < 60; ++row) sessions.push_back(StrCat(row / 6, ",i", row % 2, ",7"));
  EXPECT_GT(rate(sessions), 0.01);
}

TEST_F(ExportsTest, RulesHoldForAnyLogThatHasTheirColumns) {
  const std::string table =
      "who,user_id,item,when,kind\ns1,u,a,2000,buy\ns1,u,b,1000,buy\ns2,u,c,3000,return\n";
  ReadAll({table}, {.columns = {.user = "1", .time = "when", .event = "kind"},
                    .time_unit = TimeUnit::kMilliseconds,
                    .filter = {.events = {"buy"}}});
  const LogSource ruled = reading.rules.Source();
  EXPECT_EQ(Read(table, ruled), "s1: b@1 a@2");
  EXPECT_EQ(Read("Export\nkind;item;who\nreturn;a;s1\nbuy;b;s1\n", ruled), "s1: b");
  EXPECT_EQ(Read("user,item,event\nu,a,return\nu,b,buy\n", ruled), "u: b");
  EXPECT_EQ(Read("user,item,time\nu,a,2000\n", ruled), "u: a@2000");
  EXPECT_THAT(ReadingOf("u a b\n", ruled).warnings, ElementsAre(HasSubstr("every row counts")));
  LogSource changed = ruled;
  changed.filter.events = {"view"};
  EXPECT_THAT(Read("user,item\nu,a\n", changed), HasSubstr("set data.columns.event"));

  ReadAll({"tea ann\njam ann\n"}, {.header = Toggle::kOff, .columns = {"2", "1"}});
  EXPECT_EQ(Read("rice bob\n", reading.rules.Source()), "bob: rice");
  EXPECT_EQ(Read("user,item\nbob,rice\n", reading.rules.Source()), "bob: rice");
}

}  // namespace
}  // namespace reel
