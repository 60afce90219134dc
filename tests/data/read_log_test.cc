#include "reel/data/read_log.h"

#include <zlib.h>

#include "reel/tests/support.h"

namespace reel {
namespace {

// As in "ann: tea@5 jam@7; bob: tea@6", or the error without its directory.
std::string Read(const std::string& contents, LogSource source = {}) {
  const ScratchDirectory directory;
  source.path = directory.Write("log", contents);
  const absl::StatusOr<Log> log = ReadLog(source);
  if (!log.ok()) return Outcome(log).substr(directory.Path("").size());
  std::ostringstream text;
  for (int32_t user = 0; user < log->users().size(); ++user) {
    text << (user > 0 ? "; " : "") << log->users()[user] << ":";
    const History history = log->history(user);
    for (int64_t i = 0; i < history.size(); ++i) {
      text << " " << log->items()[history.items[i]];
      if (log->has_times()) text << "@" << history.times[i];
    }
  }
  return text.str();
}

std::string Gzipped(const std::string& contents) {
  const ScratchDirectory directory;
  gzFile file = gzopen(directory.Path("log.gz").c_str(), "wb");
  gzwrite(file, contents.data(), contents.size());
  gzclose(file);
  return Contents(directory.Path("log.gz"));
}

TEST(ReadLogTest, ReadsSequencesOnOneLineOrMany) {
  EXPECT_EQ(Read("2 b a c\n1 7 007\n"), "1: 7 007; 2: b a c");
  EXPECT_EQ(Read("1 9\n2 5\n\n1  3"), "1: 9 3; 2: 5");
  EXPECT_EQ(Read(Gzipped("1 9\n1 3\n")), "1: 9 3");
}

TEST(ReadLogTest, ReadsTheSameTableInManyForms) {
  for (const std::string& contents : std::vector<std::string>{
           "user_id,item_id,timestamp\nu,b,20\nu,a,10\n",
           Gzipped("user_id,item_id,timestamp\nu,b,20\nu,a,10\n"),
           "user_id:token\titem_id:token\ttimestamp:float\nu\tb\t20\nu\ta\t10\n",
           "\uFEFFTime;movieId;User ID\r\n20;b;u\r\n;;\r\n\r\n10.0;a;u",
           "user|item|time\ru|b|2e1\ru|a|10\r", "user item  time\n u b 20\nu a 10 \n",
           ",user,item,note,time\n0, u ,\"b\",\"one, \"\"two\"\"\nthree\",20\n1,u,a,,10\n",
           "user,item,time,agent\nu,b,20,x;y;z;w\nu,a,10,x;y;z;w\n",
           "user,item,time\nu,b,20\nuser,item,time\nu,a,10\n"}) {
    EXPECT_EQ(Read(contents), "u: a@10 b@20") << contents;
  }
}

TEST(ReadLogTest, TiesAndTablesWithoutTimesKeepTheFilesOrder) {
  EXPECT_EQ(Read("user,item,time\nu,c,5\nu,a,5\nu,b,5\nu,d,4\n"), "u: d@4 c@5 a@5 b@5");
  EXPECT_EQ(Read("user,item\nu,c\nu,a\n"), "u: c a");
  EXPECT_EQ(Read("user,item,time\nu,c,5\nu,a,4\n", {.columns = {.time = "none"}}), "u: c a");
}

TEST(ReadLogTest, SortsTimesAtTheirFullPrecision) {
  EXPECT_EQ(Read("user,item,time\nu,b,1700000000.000000002\nu,a,1700000000.000000001\n"),
            "u: a@1700000000 b@1700000000");
  EXPECT_EQ(Read("user,item,time\nu,b,1700000000002\nu,a,1700000000001\n"),
            "u: a@1700000000 b@1700000000");
  EXPECT_EQ(Read("user,item,time\nu,b,1700000000000000002\nu,a,1700000000000000001\n"),
            "u: a@1700000000 b@1700000000");
  EXPECT_EQ(Read("user,item,date\nu,c,1970-01-02\nu,b,1970-01-01T03:00:00+02:00\nu,a,1970-01-01 "
                 "00:01:00.5\n"),
            "u: a@60 b@3600 c@86400");
}

TEST(ReadLogTest, ReadsShortIsoFormsAndNeverRescalesADate) {
  EXPECT_EQ(Read("user,item,time\nu,c,9999-12-31\nu,b,1970-01-01T00:02Z\nu,a,19700101T000100Z\n"),
            "u: a@60 b@120 c@253402214400");
}

TEST(ReadLogTest, AsksWhereItWouldHaveToGuess) {
  EXPECT_THAT(Read("u 5 100\nv 6 200\n"), HasSubstr("could be a table without a header"));
  EXPECT_THAT(Read("user,item,event_timestamp\n"),
              HasSubstr("could be the time; set data.columns.time"));
  EXPECT_THAT(Read("My export\nuser,item\nu,a\n"), HasSubstr("log:1: found no user column"));
  EXPECT_THAT(Read("ann,tea\n", {.columns = {"1", "2"}}), HasSubstr("set data.header"));
  EXPECT_EQ(Read("ann,tea\n", {.header = Toggle::kOff, .columns = {"1", "2"}}), "ann: tea");
  EXPECT_EQ(Read("user,item,sentiment,candidate_rank\nu,a,1,2\n"), "u: a");
}

TEST(ReadLogTest, TakesColumnsByNameOrNumber) {
  EXPECT_EQ(Read("who,what,when\nu,a,1\n", {.columns = {"who", "What", "when"}}), "u: a@1");
  EXPECT_EQ(Read("who,what,when\nu,a,1\n", {.columns = {"1", "2", "3"}}), "u: a@1");
  EXPECT_EQ(Read("1,a,u\n2,b,u\n", {.columns = {"3", "2", "1"}}), "u: a@1 b@2");
  EXPECT_EQ(Read("u a 1\nu b 2\n", {.columns = {"1", "2", "3"}}), "u: a@1 b@2");
}

TEST(ReadLogTest, AFaultHasItsFileLineAndCause) {
  EXPECT_EQ(Read("user,item,time\nu,a,1\n\nu,b\n"),
            "log:4: expected 3 fields as in the first row, got 2");
  EXPECT_EQ(Read("user,item\n\"u\nv\",a\n,b\n"), "log:4: the user is empty");
  EXPECT_EQ(Read("user,item\nu,\"a\nu,b\n"), "log:2: a quote is opened and never closed");
  EXPECT_EQ(Read("user,item\nu,\"a\"b\n"), "log:2: unexpected \"b\" after a closing quote");
  EXPECT_EQ(Read("1 2\n3\n"), "log:2: expected a user and then items, got only \"3\"");
  EXPECT_EQ(Read("user,thing\n"),
            "log:1: found no item column among \"user\", \"thing\"; set data.columns.item to its "
            "name or number");
  EXPECT_THAT(Read("user,session,item\n"), HasSubstr("could be the user; set data.columns.user"));
  EXPECT_THAT(Read("a,b\n", {.columns = {"1", "3"}}), HasSubstr("numbered from 1 to 2"));
  EXPECT_THAT(Read("user,item,time\nu,a,1700000000\nu,b,1700000000000\n"),
              HasSubstr("log:3: by its size"));
  EXPECT_EQ(Read("user\titem\tx\nu\ta\t\"A\nu\tb\t12\"\n"),
            "log:2: a quote is opened and never closed");
  EXPECT_THAT(Read(std::string("u\0s\0", 4)), HasSubstr("log:1: found a zero byte"));
  EXPECT_THAT(Read(Gzipped("1 2\n1 3\n").substr(0, 20)), HasSubstr("the gzip file is cut short"));
  for (const char* time : {"", "nan", "1e99", "01/02/2024", "2024-02-30", "infinite-future"}) {
    EXPECT_THAT(Read(std::string("user,item,time\nu,a,") + time),
                AllOf(HasSubstr("log:2: "), HasSubstr("is not a Unix time")));
  }
  EXPECT_EQ(Read(""), "log: the log holds no events");
  EXPECT_EQ(Read("user,item\n"), "log: the log holds no events");
  EXPECT_EQ(Outcome(ReadLog({"absent.csv"})), "absent.csv: cannot open: No such file or directory");
  EXPECT_EQ(Outcome(ReadLog({"."})), ".: cannot read: Is a directory");
}

TEST(ReadLogTest, LineEndsMayStraddleItsBuffer) {
  for (size_t padding = 262'120; padding < 262'135; ++padding) {
    EXPECT_EQ(Read("user,item,x\r\nu,a," + std::string(padding, 'x') + "\r\nu,b\r\n"),
              "log:3: expected 3 fields as in the first row, got 2");
  }
}

TEST(ReadLogTest, ScrambledFilesGiveALogOrAOneLineError) {
  const std::string alphabet = "ua1.,;\t \"\r\n-e";
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::string contents = "user,item,time\nu,a,1\nv,\"b\",2.5\n";
    for (int64_t edits = random.Below(4); edits >= 0; --edits) {
      contents[random.Below(std::ssize(contents))] = alphabet[random.Below(std::ssize(alphabet))];
    }
    const std::string outcome = Read(contents);
    EXPECT_FALSE(outcome.starts_with("log:") && outcome.find_first_of("\r\n") != std::string::npos)
        << outcome;
  }
}

}  // namespace
}  // namespace reel
