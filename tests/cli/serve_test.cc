// `reel serve` as a process, beside the other commands.
#include <atomic>
#include <csignal>
#include <map>
#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "reel/tests/cli/program.h"
#include "reel/tests/serve/models.h"
#include "reel/tests/server/client.h"

namespace reel {
namespace {

class ServeTest : public ProgramTest {
 protected:
  ~ServeTest() override {
    if (server_ != 0) End(SIGKILL);
  }

  // Returns its port.
  int Serve(const std::string& arguments, const std::string& setup = "") {
    server_ = Start("serve run device=cpu --port 0 " + arguments, setup);
    const std::string log = Path(".err" + std::to_string(server_));
    const std::string start = "http://127.0.0.1:";
    std::string said;
    Await(server_, [&] {
      said = std::filesystem::exists(log) ? Contents(log) : "";
      return said.ends_with('\n') && said.find(start) != std::string::npos;
    });
    Require(said.find(start) != std::string::npos, "Serve", said);
    return std::stoi(said.substr(said.find(start) + start.size()));
  }

  Finished End(int signal) {
    kill(server_, signal);
    return Wait(std::exchange(server_, 0));
  }

  void Succeed(const std::string& arguments) const {
    const Finished finished = Reel(arguments);
    ASSERT_EQ(finished.status, 0) << finished.err;
  }

  void ExpectAnswersAsRecommend(const Client& client, const std::string& logs) const {
    const Finished listed = Reel("recommend run device=cpu --raw-ids -k 1000 --input " + logs);
    ASSERT_EQ(listed.status, 0) << listed.err;
    std::map<std::string, Recommendation> expected;
    for (const auto line : absl::StrSplit(listed.out, '\n', absl::SkipEmpty())) {
      const std::vector<std::string> cells = absl::StrSplit(line, ',');
      if (cells[1] != "rank") expected[cells[0]].items.push_back({cells[2], std::stof(cells[3])});
    }
    ASSERT_GT(expected.size(), 20);
    for (auto& [user, own] : expected) {
      SCOPED_TRACE(user);
      const Recommendation answer = client.Recommend({{"user", user}, {"k", 1000}}).answer();
      own.by_popularity = answer.by_popularity;
      ExpectAlike(answer, own);
    }
  }

 private:
  pid_t server_ = 0;
};

TEST_F(ServeTest, ReadsPostedEventsByTheRulesOfTheModelsLog) {
  const std::array types = {"view", "buy", "view", "hover", "refund"};
  std::string log = "who,sku,at,action,stars\n";
  std::string people = "who,age\nnew1,0\n";
  for (int64_t user = 0; user < 30; ++user) {
    absl::StrAppend(&people, "u", user, ",", user % 3, "\n");
    for (int64_t event = 0; event < 8; ++event)
      absl::StrAppend(&log, "u", user, ",i", (user + 3 * event) % 25, ",",
                      1'700'000'000'000 + 60'000 * event, ",", types[(user + event) % 5], ",",
                      2 + event % 4, "\n");
  }
  Write("shop.csv", log);
  Write("people.csv", people);
  const std::string train =
      "train tiny.yaml --users people.csv users.features.age=category model.max_len=30 "
      "data.columns.user=who data.columns.time=at data.time_unit=ms "
      "data.exclude_seen=true "
      "data.filter.events=view,buy data.filter.min_rating=3 data.filter.collapse_repeats=true "
      "data.features.event=category data.cache=shop.cache --overwrite --data shop.csv ";
  Succeed(train);
  const Client client(Serve("--input shop.csv --slots 5"));
  ExpectAnswersAsRecommend(client, "shop.csv");

  Random random(1);
  for (int event = 0; event < 150; ++event) {
    const std::string user =
        event % 5 == 0 ? absl::StrCat("new", event % 3) : absl::StrCat("u", random.Below(30));
    const Json details = {{"action", types[random.Below(5)]}, {"stars", 2 + random.Below(4)}};
    const Json row = {{"user", user},
                      {"item", absl::StrCat("i", random.Below(27))},
                      {"time", 1'700'000'421 + 60 * event},
                      {"details", details}};
    for (int again = event % 7 == 0 ? 2 : 1; again > 0; --again)
      ASSERT_EQ(client.Record(row).error(), "200 ");
    if (event % 2 == 0) client.Recommend({{"user", user}}).answer();
  }
  EXPECT_THAT(client.Record({{"user", 1}, {"item", 1}}).error(),
              HasSubstr("filtered by \"stars\""));
  ExpectAnswersAsRecommend(client, "shop.csv run/journal.jsonl");

  Succeed(train + "run/journal.jsonl");
  while (client.Get("/healthz").json()["model"]["items"] != 27) std::this_thread::yield();
  ExpectAnswersAsRecommend(client, "shop.csv run/journal.jsonl");
  EXPECT_THAT(End(SIGTERM).err, HasSubstr("Switched to a new model of 27 items"));
}

TEST_F(ServeTest, KeepsEveryAcknowledgedEventThroughSigkill) {
  Succeed("train tiny.yaml model.max_len=100");
  std::atomic<int> acknowledged = 0;
  std::jthread poster([&, own = Client(Serve("--input log.csv"))] {
    while (own.Record({{"user", absl::StrCat("u", acknowledged.load())}, {"item", "never seen"}})
               .status == 200)
      ++acknowledged;
  });
  while (acknowledged < 100) std::this_thread::yield();
  EXPECT_EQ(End(SIGKILL).status, -SIGKILL);
  poster.join();

  const Client client(Serve("--input log.csv"));
  for (int user = 0; user < acknowledged; ++user)
    ASSERT_EQ(client.Recommend({{"user", absl::StrCat("u", user)}}).answer().unknown_events, 1);
  ExpectAnswersAsRecommend(client, "log.csv run/journal.jsonl");
}

TEST_F(ServeTest, KeepsAJournalWithoutTimesBesideALogWithout) {
  Write("plain.csv", Reel("inspect log.csv --events data.columns.time=none | cut -d, -f1,2").out);
  Succeed("train tiny.yaml --data plain.csv");
  EXPECT_EQ(Client(Serve("")).Record({{"user", 1}, {"item", 2}, {"time", 5}}).status, 200);
  EXPECT_EQ(Contents(Path("run/journal.jsonl")), "{\"user\":\"1\",\"item\":\"2\"}\n");
  Succeed("train run --refresh --data plain.csv run/journal.jsonl");
}

TEST_F(ServeTest, FinishesARequestAfterSigtermAndNeverPrintsItsToken) {
  Succeed("train tiny.yaml");
  ExpectRefused("serve run --host 0.0.0.0", "needs a token");
  ExpectRefused("serve run --token-file sesame", "must name a readable file");
  Write("token", "\n");
  ExpectRefused("serve run --token-file token", "holds no token");
  Write("token", "sesame\n");
  for (const auto& [flags, setup] :
       {std::pair("--token-file token", ""), {"", "export REEL_TOKEN=sesame;"}}) {
    const int port = Serve(flags, setup);
    EXPECT_EQ(Client(port).Recommend({{"user", 1}}).status, 401);
    ExpectRefused(absl::StrCat("serve run --journal other.jsonl --port ", port), "already in use");
    const RawClient client(port);
    client.Send(
        PostHead("/v1/recommend", 11, "Authorization: Bearer sesame\r\nExpect: 100-continue\r\n"));
    client.Receive("\r\n\r\n");
    Finished finished;
    std::jthread ender([&] { finished = End(SIGTERM); });
    while (Client(port).Get("/healthz").status != 0) std::this_thread::yield();
    client.Send(R"({"user": 1})");
    EXPECT_THAT(client.Receive(), StartsWith("HTTP/1.1 200"));
    ender.join();
    EXPECT_EQ(finished.status, 0);
    EXPECT_THAT(finished.out + finished.err, Not(HasSubstr("sesame")));
  }
}

}  // namespace
}  // namespace reel
