#include <thread>

#include <sys/resource.h>

#include "reel/data/read_log.h"
#include "reel/tests/server/served.h"

namespace reel {
namespace {

class JournalTest : public ::testing::Test, protected Served {
 protected:
  std::string Text() const { return Contents(directory.Path(kJournalFile)); }

  const std::string line_ = R"({"user":"ann","item":"1","timestamp":"2023-11-14T22:13:20Z"})"
                            "\n";
  const Json event_ = {{"user", "ann"}, {"item", 1}, {"time", 1'700'000'000}};
};

TEST_F(JournalTest, IsALogThatGivesEveryIdBack) {
  const Client client = Connect();
  const std::vector<std::string> ids = {"a,b", "=1+1", "\"é\"\r\n\\", " 007 ", "😀"};
  for (const std::string& id : ids)
    EXPECT_EQ(client.Record({{"user", id}, {"item", id}, {"details", {{"stars", 4.5}}}}).status,
              200);
  const Log log =
      Must(ReadLog({.paths = {directory.Path(kJournalFile)}, .filter = {.min_rating = 4}}));
  ASSERT_EQ(log.events(), ids.size());
  for (const std::string& id : ids) {
    const History history = log.history(log.users().Find(id).value_or(-1));
    EXPECT_EQ(log.items()[history.items[0]], id);
    EXPECT_GT(history.times[0], 1'700'000'000);
  }
}

TEST_F(JournalTest, LosesOnlyALineThatWasCutShort) {
  directory.Write(kJournalFile, line_ + line_.substr(0, 20));
  EXPECT_EQ(Connect().Record(event_).status, 200);
  EXPECT_EQ(Text(), line_ + line_);
  Stop();
  directory.Write(kJournalFile, line_.substr(0, line_.size() - 1));
  const Client client = Connect();
  ExpectAlike(client.Recommend({{"user", "ann"}}).answer(), model().Recommend({"1"}, 10));
  EXPECT_EQ(client.Record(event_).status, 200);
  EXPECT_EQ(Text(), line_ + line_);
}

TEST_F(JournalTest, LeavesAloneAFileThatItCannotRead) {
  for (const std::string& text :
       {line_ + "garbage\n" + line_, line_ + "{\"a\":\"b\",\"c\":\"d\"}\n"}) {
    directory.Write(kJournalFile, text);
    EXPECT_THAT(Outcome(Start()), HasSubstr("journal.jsonl:2: this"));
    EXPECT_EQ(Text(), text);
  }
  directory.Write(kJournalFile, "user,item");
  EXPECT_THAT(Outcome(Start()), HasSubstr("not a line of a journal"));
  EXPECT_EQ(Text(), "user,item");
}

TEST_F(JournalTest, HasOneWriter) {
  Connect();
  EXPECT_THAT(Outcome(LiveRun::Open(live, options)), HasSubstr("another server is writing"));
}

TEST_F(JournalTest, StartsAfreshOnceItHasBeenMovedDeletedOrEmptied) {
  const Client client = Connect();
  const std::string path = directory.Path(kJournalFile);
  for (const std::function<void()>& change : std::vector<std::function<void()>>{
           [&] { std::filesystem::rename(path, directory.Path("old.jsonl")); },
           [&] { std::filesystem::remove(path); },
           [&] { std::filesystem::resize_file(path, 0); }}) {
    EXPECT_EQ(client.Record(event_).status, 200);
    change();
    EXPECT_EQ(client.Record(event_).status, 200);
    EXPECT_EQ(Text(), line_);
    EXPECT_THAT(Outcome(LiveRun::Open(live, options)), HasSubstr("another server is writing"));
  }
  EXPECT_EQ(Contents(directory.Path("old.jsonl")), line_);
}

TEST_F(JournalTest, IsReadAgainForAModelWithOtherFilters) {
  live.logs = {directory.Write("log.csv", "user,item,time,rating\nann,1,10,5\nann,2,20,1\n")};
  const Client client = Connect();
  const auto rate = [](const Client& own, const char* user, const char* item, int rating) {
    const Json details = {{"rating", rating}};
    EXPECT_EQ(
        own.Record({{"user", user}, {"item", item}, {"time", 30}, {"details", details}}).status,
        200);
  };
  rate(client, "ann", "3", 2);
  rate(client, "ann", "4", 4);
  int posted = 0;
  {
    const std::jthread poster([&, own = Client(port())](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++posted) rate(own, "bob", "unheard of", 5);
    });
    StoredModel filtered = RandomModel(served_config);
    filtered.rules = LogRules::Of({.filter = {.min_rating = 3}});
    WriteModel(filtered);
    Eventually([&] { return client.Metric("reel_models_total") == 2; });
  }
  ExpectAlike(client.Recommend({{"user", "ann"}}).answer(),
              model().Answer({{"1", "4"}, {10, 30}}, 10));
  EXPECT_EQ(client.Recommend({{"user", "bob"}}).answer().unknown_events, posted);
}

TEST_F(JournalTest, CountsNoEventTwiceThatTheInputHasToo) {
  directory.Write(kJournalFile, line_);
  for (const std::string& input :
       {directory.Write("export.csv", "user,item,time\nann,1,1700000000\n"),
        directory.Path(kJournalFile)}) {
    live.logs = {input};
    ExpectAlike(Connect().Recommend({{"user", "ann"}}).answer(), model().Recommend({"1"}, 10));
  }
}

TEST_F(JournalTest, RefusesAnEventThatTheDiskHasNoRoomFor) {
  const Client client = Connect();
  EXPECT_EQ(client.Record(event_).status, 200);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {line_.size() + 10, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  const Reply refused = client.Record({{"user", "ann"}, {"item", 2}});
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(refused.error(), AllOf(StartsWith("503"), HasSubstr("cannot write")));
  EXPECT_EQ(Text(), line_);
  EXPECT_EQ(client.Get("/healthz").json()["status"], "degraded");
  ExpectAlike(client.Recommend({{"user", "ann"}}).answer(), model().Recommend({"1"}, 10));
  EXPECT_EQ(client.Record(event_).status, 200);
  EXPECT_EQ(client.Get("/healthz").json()["status"], "ok");
}

}  // namespace
}  // namespace reel
