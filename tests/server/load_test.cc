// Many clients at once, slow ones among them, and a model that changes meanwhile.
#include <atomic>
#include <cstring>
#include <deque>
#include <future>
#include <thread>

#include "reel/server/http/limits.h"
#include "reel/server/http/request_reader.h"
#include "reel/tests/server/served.h"
#include "reel/train/run/files.h"

namespace reel {
namespace {

constexpr const char* kShortBody = R"({"history": [1]})";

std::string ShortRequest() {
  return PostHead("/v1/recommend", std::strlen(kShortBody)) + kShortBody;
}

// A server of one worker, whose model waits while the gate is shut.
class Gated : public Served {
 public:
  Gated() {
    options.branches["gate"] = [this](const ModelConfig&) { return std::make_unique<Gate>(*this); };
    options.overrides.emplace_back("threads=1");
    WriteModel(RandomModel({.dim = 8, .blocks = 1, .branches = {"gate"}}, 30, options.branches));
  }
  ~Gated() {
    Open();
    Stop();
  }
  Gated(const Gated&) = delete;
  Gated& operator=(const Gated&) = delete;

  // Shuts it, and returns once the worker is waiting there with this client's request.
  void ShutOn(const RawClient& client) {
    shut_ = true;
    client.Send(ShortRequest());
    Eventually([&] { return held_.load(); });
  }
  void Open() { shut_ = false; }

 private:
  class Gate final : public RowwiseBranch {
   public:
    explicit Gate(Gated& server) : server_(server) {}
    Jagged Forward(const Jagged& x) const override {
      Eventually([&] { return !(server_.held_ = server_.shut_.load()); });
      return x;
    }

   private:
    void Declare(Members& /*members*/) override {}
    Gated& server_;
  };

  std::atomic<bool> shut_ = false;
  std::atomic<bool> held_ = false;
};

TEST(OverloadTest, GetsA503AtOnceWhileThoseWhoWaitShareABatch) {
  Gated served;
  const Client client = served.Connect({.queue = 3});
  std::deque<RawClient> waiting;
  served.ShutOn(waiting.emplace_back(served.port()));
  for (int i = 0; i < 3; ++i) waiting.emplace_back(served.port()).Send(ShortRequest());
  Eventually([&] { return client.Metric("reel_waiting_requests") == 3; });

  const Reply refused = client.Post("/v1/recommend", kShortBody);
  EXPECT_EQ(refused.error(), "503 the server is overloaded");
  EXPECT_THAT(refused.headers, HasSubstr("Retry-After: 1"));
  EXPECT_EQ(client.Get("/healthz").status, 200);
  served.Open();
  for (const RawClient& one : waiting) EXPECT_THAT(one.Receive("}\n"), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(client.Metric("reel_batch_requests_count"), 2);
}

TEST(OverloadTest, AlsoBeginsOnceARequestHasWaitedTooLong) {
  Gated served;
  const Client client = served.Connect();
  const RawClient first(served.port());
  const RawClient second(served.port());
  served.ShutOn(first);
  second.Send(ShortRequest());
  Eventually([&] { return client.Metric("reel_waiting_requests") == 1; });
  std::this_thread::sleep_for(internal::kLongestWait);
  EXPECT_EQ(client.Post("/v1/recommend", kShortBody).status, 503);
}

TEST(StopTest, FinishesTheRequestsInFlight) {
  Gated served;
  const Client client = served.Connect();
  const int port = served.port();
  std::future<void> stopped;
  const RawClient computing(port);
  const RawClient arriving(port);
  const RawClient idle(port);
  served.ShutOn(computing);
  arriving.Send(ShortRequest().substr(0, 30));
  Eventually([&] { return client.Metric("reel_connections") == 4; });

  stopped = std::async(std::launch::async, [&] { served.Stop(); });
  EXPECT_EQ(idle.Receive(), "");
  EXPECT_EQ(Client(port).Get("/healthz").status, 0);
  arriving.Send(ShortRequest().substr(30));
  served.Open();
  for (const RawClient* one : {&computing, &arriving})
    EXPECT_THAT(one->Receive(), AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("Connection: close")));
}

TEST(SlowClientTest, MakesRoomForAQuickOne) {
  Served served;
  served.Connect({.connections = 8});
  std::deque<RawClient> slow;
  for (int i = 0; i < 40; ++i) slow.emplace_back(served.port()).Send(ShortRequest().substr(0, i));
  const Client client(served.port());
  EXPECT_EQ(client.Post("/v1/recommend", kShortBody).status, 200);
  EXPECT_LE(client.Metric("reel_connections"), 8);
  EXPECT_THAT(slow[0].Receive(),
              AllOf(StartsWith("HTTP/1.1 408"), HasSubstr("too many connections")));
}

TEST(SlowClientTest, CannotFillTheMemoryWithBodies) {
  Served served;
  const Client client = served.Connect();
  const std::string unfinished = PostHead("/v1/recommend", internal::kMostBodyBytes) +
                                 std::string(internal::kMostBodyBytes - 1, ' ');
  std::deque<RawClient> slow;
  for (int i = 0; i < 80; ++i) slow.emplace_back(served.port()).Send(unfinished);
  EXPECT_THAT(slow[0].Receive(), HasSubstr("too many bodies"));
  EXPECT_EQ(client.Post("/v1/recommend", kShortBody + std::string(1'000'000, ' ')).status, 200);
}

TEST(SlowClientTest, IsToldWhyItsIdleConnectionEnds) {
  Served served;
  served.Connect({.idle_seconds = 1});
  EXPECT_THAT(RawClient(served.port()).Receive(),
              AllOf(StartsWith("HTTP/1.1 408"), HasSubstr("idle for 1 s")));
}

TEST(ProtocolTest, TakesWhatHttpAllowsAndRefusesTheRest) {
  Served served;
  const Client client = served.Connect();
  const auto exchange = [&](const std::string& bytes) {
    const RawClient raw(served.port());
    raw.Send(bytes);
    return raw.Receive();
  };
  EXPECT_THAT(
      exchange(ShortRequest() +
               "\r\nGET /nothing HTTP/1.1\r\n\r\nHEAD /healthz?x HTTP/1.0\r\n\r\n"),
      ::testing::MatchesRegex("HTTP/1.1 200.*items.*HTTP/1.1 404.*HTTP/1.1 200.*close\r\n\r\n"));
  EXPECT_EQ(Client(served.port(), {"Transfer-Encoding: chunked"})
                .Post("/v1/recommend", kShortBody)
                .status,
            200);
  const RawClient polite(served.port());
  polite.Send(PostHead("/v1/recommend", std::strlen(kShortBody), "Expect: 100-continue\r\n"));
  EXPECT_EQ(polite.Receive("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  polite.Send(kShortBody);
  EXPECT_THAT(polite.Receive("}\n"), StartsWith("HTTP/1.1 200"));

  const std::string chunked = "POST /v1/score HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  for (const auto& [bytes, status] : std::vector<std::pair<std::string, std::string>>{
           {"\x16\x03\x01 hello\r\n\r\n", "400"},
           {PostHead("/v1/score", 2, "Transfer-Encoding: gzip\r\n") + "{}", "400"},
           {PostHead("/v1/score", 2, "Transfer-Encoding: chunked\r\n") + "0\r\n\r\n", "400"},
           {PostHead("/v1/score", 2, "Cookie: " + std::string(20'000, 'x') + "\r\n"), "431"},
           {PostHead("/v1/score", size_t{1} << 40), "413"},
           {chunked + "100001\r\n", "413"},
           {chunked + "1;" + std::string(100'000, 'x'), "431"}})
    EXPECT_THAT(exchange(bytes), StartsWith("HTTP/1.1 " + status)) << bytes.substr(0, 90);
  EXPECT_EQ(client.Get("/healthz").status, 200);
}

TEST(ProtocolTest, LimitsAHeadThatComesInPieces) {
  using Step = internal::RequestReader::Step;
  internal::RequestReader reader;
  reader.Add("GET / HTTP/1.1\r\na:");
  int pieces = 0;
  for (; pieces < 1000 && reader.Read() == Step::kNeedsBytes; ++pieces)
    reader.Add(std::string(95, 'x') + "\r\na:");
  EXPECT_EQ(reader.refusal().status, 431);
  EXPECT_LT(pieces, 170);
}

REEL_TEST_ON_EACH_DEVICE(SwapTest);

TEST_P(SwapTest, FailsNoRequestAndOutlastsADamagedFile) {
  Served served(RandomModel(served_config), GetParam());
  const Client client = served.Connect();
  const auto health = [&] { return client.Get("/healthz").json(); };
  // No model knows this item until the last.
  EXPECT_EQ(client.Record({{"user", "ann"}, {"item", 33}}).status, 200);
  std::deque<std::jthread> busy;
  for (int user = 0; user < 4; ++user) {
    busy.emplace_back([user, own = Client(served.port())](const std::stop_token& stop) {
      for (int item = 0; !stop.stop_requested(); ++item) {
        EXPECT_EQ(own.Record({{"user", user}, {"item", item % 30}}).error(), "200 ");
        EXPECT_EQ(own.Recommend({{"user", item % 6}}).error(), "200 ");
        EXPECT_EQ(own.Post("/v1/similar", R"({"item": 1})").error(), "200 ");
        EXPECT_EQ(own.Post("/v1/recommend", kShortBody).error(), "200 ");
      }
    });
  }
  for (const int items : {31, 32, 33}) {
    served.WriteModel(RandomModel(served_config, items));
    Eventually([&] { return health()["model"]["items"] == items; });
  }
  const Recommendation before = served.model().Recommend({"1"}, 10);
  const std::string whole = Contents(served.directory.Path(kModelFile));
  served.directory.Write(kModelFile, whole.substr(0, whole.size() / 2));
  Eventually([&] { return health()["status"] == "degraded"; });
  EXPECT_THAT(health()["model_error"].dump(), HasSubstr(kModelFile));
  EXPECT_EQ(client.Metric("reel_model_error"), 1);
  ExpectAlike(client.Post("/v1/recommend", kShortBody).answer(), before);
  EXPECT_TRUE(client.Recommend({{"user", "ann"}}).answer().by_popularity);

  std::filesystem::create_directory(served.directory.Path(kWorkFolder));
  served.WriteModel(RandomModel(served_config, 34));
  Eventually([&] {
    return Json(health()["model_error"]).dump().find("not finished") != std::string::npos;
  });
  EXPECT_EQ(health()["model"]["items"], 33);
  std::filesystem::remove(served.directory.Path(kWorkFolder));
  Eventually([&] { return health()["status"] == "ok"; });
  ExpectAlike(client.Recommend({{"user", "ann"}}).answer(), served.model().Recommend({"33"}, 10));
}

}  // namespace
}  // namespace reel
