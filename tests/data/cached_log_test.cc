#include <fstream>
#include <future>

#include <sys/stat.h>

#include "reel/tests/data/logs.h"

namespace reel {
namespace {

namespace fs = std::filesystem;
using ::testing::StartsWith;

class CacheTest : public ::testing::Test {
 protected:
  // The log and its reading, or the error.
  std::string ReadAll(const LogSource& source) const {
    LogReading reading;
    const absl::StatusOr<Log> read = ReadLog(source, reading);
    if (!read.ok()) return directory.Relative(Outcome(read));
    return Described(*read) + ", ties " + std::to_string(read->ties()) + ", " + Described(reading);
  }

  std::string ReadAfresh(LogSource source) const {
    source.cache.clear();
    return ReadAll(source);
  }

  // Whether reading `source` leaves the cache's file as it is. It must give what parsing does.
  bool Hits(const LogSource& source) const {
    // A second link keeps the file's identity from being used again.
    std::error_code absent;
    fs::remove(directory.Path("_before"));
    fs::create_hard_link(source.cache, directory.Path("_before"), absent);
    EXPECT_EQ(ReadAll(source), ReadAfresh(source));
    return !absent && fs::equivalent(source.cache, directory.Path("_before"));
  }

  ScratchDirectory directory;
  std::string table = "user,item,time,event\nu,b,2,view\nu,a,2,buy\nv,a,1,view\n,a,1,buy\nv\n";
  LogSource log = {.paths = {directory.Write("log.csv", table)},
                   .skip_malformed = true,
                   .cache = directory.Path("log.cache")};
};

TEST_F(CacheTest, GivesTheLogAndItsReadingBack) {
  EXPECT_FALSE(Hits(log));
  EXPECT_TRUE(Hits(log));
  log.paths = {directory.Path("./log.csv")};
  EXPECT_TRUE(Hits(log));

  const LogSource untimed = {.paths = {directory.Write("more", Gzipped("u a b\nv a\n"))},
                             .cache = directory.Path("new/folder/cache")};
  EXPECT_FALSE(Hits(untimed));
  EXPECT_TRUE(Hits(untimed));
}

TEST_F(CacheTest, AChangedSettingInvalidatesIt) {
  EXPECT_FALSE(Hits(log));
  for (const char* setting : {"format=table", "encoding=latin1", "delimiter=comma", "header=true",
                              "columns.user=1", "time_unit=ms", "date_order=day-first", "missing=b",
                              "shuffle_ties=true", "filter.events=buy", "filter.keep_returns=true",
                              "filter.k_core=1", "filter.collapse_repeats=true"}) {
    ASSERT_EQ(Outcome(ConfigSchema(log).Override(setting)), "OK");
    EXPECT_FALSE(Hits(log)) << setting;
    EXPECT_TRUE(Hits(log)) << setting;
  }
}

TEST_F(CacheTest, AChangedFileInvalidatesItEvenWithItsSizeAndTime) {
  for (const char item : {'x', 'y', 'z'}) {
    const fs::file_time_type time = fs::last_write_time(log.paths[0]);
    table[table.find("\nu,") + 3] = item;
    directory.Write("log.csv", table);
    fs::last_write_time(log.paths[0], time);
    EXPECT_THAT(ReadAll(log), StartsWith(std::string("u: ") + item));
  }
}

TEST_F(CacheTest, MayLieInTheLogsDirectory) {
  log.paths = {directory.Path("")};
  const std::string one_file = ReadAll(log);
  directory.Write("log.cache.77.partial", "");
  EXPECT_EQ(ReadAll(log), one_file);
  directory.Write("more.csv", "user,item,time\nw,c,3\n");
  EXPECT_THAT(ReadAll(log), HasSubstr("w: c@3"));
  EXPECT_THAT(ReadAll({{log.cache}}), StartsWith("log.cache: this is the cache of a log"));
}

TEST_F(CacheTest, NoDamageGivesAnotherLog) {
  const std::string expected = ReadAll(log);
  const std::string whole = Contents(log.cache);
  for (size_t place = 8; place < whole.size(); place += 7) {
    std::string flipped = whole;
    flipped[place] ^= 1;
    directory.Write("log.cache", place % 4 == 0 ? whole.substr(0, place) : flipped);
    ASSERT_THAT(ReadAll(log), StartsWith(expected)) << place;
    ASSERT_EQ(Contents(log.cache), whole) << place;
  }
  directory.Write("log.cache", whole + "more");
  EXPECT_THAT(ReadAll(log), HasSubstr("log.cache: the cache was damaged"));
  EXPECT_TRUE(Hits(log));
}

TEST_F(CacheTest, LeavesAnyOtherFileAlone) {
  for (const std::string& contents : {std::string(), std::string("reellog"), table}) {
    directory.Write("log.cache", contents);
    EXPECT_THAT(ReadAll(log), StartsWith("data.cache: log.cache: this is not a cache of Reel's"));
    EXPECT_EQ(Contents(log.cache), contents);
  }
  log.cache = directory.Path("pipe");
  ASSERT_EQ(mkfifo(log.cache.c_str(), 0600), 0);
  EXPECT_EQ(ReadAll(log), "data.cache: pipe: not a regular file");
}

TEST_F(CacheTest, IsNotKeptOfAPipe) {
  log.paths = {directory.Path("pipe")};
  ASSERT_EQ(mkfifo(log.paths[0].c_str(), 0600), 0);
  const auto writer = std::async(std::launch::async, [&] { std::ofstream(log.paths[0]) << table; });
  EXPECT_THAT(ReadAll(log), AllOf(StartsWith("u: b@2"), HasSubstr("no cache was written: ")));
  writer.wait();
  EXPECT_FALSE(fs::exists(log.cache));
}

TEST_F(CacheTest, AnOpenLogOutlastsItsFile) {
  const std::string expected = Described(Must(ReadLog(log)));
  const Log mapped = Must(ReadLog(log));
  directory.Write("log.csv", "user,item\nw,c\n");
  EXPECT_FALSE(Hits(log));
  EXPECT_EQ(Described(mapped), expected);
}

TEST_F(CacheTest, ReadersMayRaceToWriteIt) {
  const std::string expected = ReadAfresh(log);
  for (int round = 0; round < 5; ++round) {
    fs::remove(log.cache);
    std::array<std::future<std::string>, 4> readers;
    for (auto& reader : readers)
      reader = std::async(std::launch::async, [&] { return ReadAll(log); });
    for (auto& reader : readers) EXPECT_EQ(reader.get(), expected);
  }
  EXPECT_EQ(std::distance(fs::directory_iterator(directory.Path("")), {}), 2);
  EXPECT_TRUE(Hits(log));
}

}  // namespace
}  // namespace reel
