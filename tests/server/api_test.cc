// What the endpoints answer, and what they refuse.

#include "reel/server/http/limits.h"
#include "reel/tests/server/served.h"

namespace reel {
namespace {

REEL_TEST_ON_EACH_DEVICE(ApiTest);

TEST_P(ApiTest, AnswersAsTheLibraryDoes) {
  Served served(RandomModel(served_config), GetParam());
  const Client client = served.Connect();
  const Model model = served.model();
  const Request request = {{"1", "x", "2"}, {1'700'000'000, 1'700'000'050, 1'700'009'000}};
  const ItemLists lists = {.allow = {{"4", "5", "6", "7"}}, .deny = {"5"}};
  const Recommendation expected = model.Answer(request, 2, {model.items(), lists});
  Json body =
      Json::parse(R"({"history": [1, "x", 2.0], "k": 2, "allow": [4, 5, 6, 7], "deny": ["5"],
      "times": [1700000000.5, "2023-11-14T22:14:10Z", 1700009000000], "user": null})");
  const Recommendation answer = client.Recommend(body).answer();
  ExpectAlike(answer, expected, 0);
  EXPECT_EQ(answer.unknown_events, 1);

  for (size_t i = 0; i < 3; ++i) {
    const Json event = {
        {"user", "é\"\n"}, {"item", body["history"][i]}, {"time", body["times"][i]}};
    EXPECT_EQ(client.Record(event).body, "{}\n");
  }
  ExpectAlike(client.Recommend({{"user", "é\"\n"}, {"k", 30}}).answer(), model.Answer(request, 30));
  ExpectAlike(client.Recommend({{"history", {1, 2}}, {"times", {20231114, 20231115}}}).answer(),
              model.Answer({{"1", "2"}, {1'699'920'000, 1'700'006'400}}, 10), 0);
  ExpectAlike(client.Recommend({{"user", "stranger"}}).answer(), model.Recommend({}, 10));
  ExpectAlike(client.Post("/v1/similar", R"({"item": 3, "k": 4})").answer(),
              Must(model.Similar("3", 4)), 0);

  const float score = model.Score(request, {"9"}).values[0];
  for (Json whose :
       {Json{{"user", "é\"\n"}}, Json{{"history", request.history}, {"times", request.times}}}) {
    whose["candidates"] = {"<new>", 9};
    const Json items = client.Post("/v1/score", whose.dump()).json()["items"];
    EXPECT_EQ(items[0], Json::parse(R"({"id": "<new>", "score": null})"));
    EXPECT_NEAR(items[1]["score"], score, 2e-4);
  }
}

TEST_P(ApiTest, RanksByLabels) {
  ModelConfig config = served_config;
  config.rank.labels = {{"bought", "event == buy"}, {"liked", "stars >= 4"}};
  Served served(RandomModel(config), GetParam());
  const Client client = served.Connect();
  const Model model = served.model();
  const Recommendation retrieved = model.Recommend({"1"}, 6);
  const Scores scores = model.Score({{"1"}}, retrieved.Ids());
  const Reranked expected = Rerank(retrieved, scores, {{"liked", -2}}, 3);

  const Reply ranked = client.Post(
      "/v1/recommend", R"({"history": [1], "k": 3, "retrieve": 6, "rank_by": {"liked": -2}})");
  ExpectAlike(ranked.answer(), expected.best);
  EXPECT_NEAR(ranked.json()["items"][0]["labels"]["bought"], expected.scores.At(0, "bought"), 1e-5);
  const Json offer = {{"history", {1}}, {"candidates", retrieved.Ids()}};
  EXPECT_NEAR(client.Post("/v1/score", offer.dump()).json()["items"][5]["labels"]["liked"],
              scores.At(5, "liked"), 1e-5);
  EXPECT_THAT(client.Post("/v1/recommend", R"({"user": 1, "rank_by": {"loved": 1}})").error(),
              StartsWith(R"(400 "rank_by": there is no label "loved")"));
}

TEST(BadRequestTest, GetsItsCause) {
  Served served;
  const Client client = served.Connect();
  const auto expect = [&](const std::string& path, const std::string& body, const char* start) {
    EXPECT_THAT(client.Post("/v1/" + path, body).error(), StartsWith(start)) << body.substr(0, 80);
  };
  for (const auto& [body, start] : std::vector<std::pair<std::string, const char*>>{
           {"", "400 the body is not JSON"},
           {"{\"user\": \"\xe9\"}", "400 the body is not JSON"},
           {"[1]", "400 the body must be a JSON object"},
           {"{}", R"(400 the body needs either "history" or "user")"},
           {R"({"history": [], "user": 1})", "400 the body needs either"},
           {R"({"histroy": []})", R"(400 there is no member "histroy", only "history", )"},
           {R"({"user": 1, "deny": [1], "deny": [2]})", R"(400 "deny" is given twice)"},
           {R"({"history": "1,2"})", R"(400 "history" must be a list)"},
           {R"({"history": [1, 2.5]})", R"(400 "history"[1] must be an id)"},
           {R"({"history": [1], "times": [1, 2]})",
            R"(400 "times" has 2 elements, and "history" has 1)"},
           {R"({"history": [1, 2], "times": [2, 1]})", "400 events must come oldest first"},
           {R"({"history": [1], "times": ["01/02/2024"]})",
            R"(400 "times"[0]: "01/02/2024" could be read in two ways)"},
           {R"({"user": 1, "times": []})", R"(400 "times" goes with "history")"},
           {R"({"user": 1, "k": 0})", R"(400 "k" must be a whole number from 1 to 1000)"},
           {R"({"user": 1, "k": 1001})", R"(400 "k" must be)"},
           {R"({"user": 1, "rank_by": {"score": 1}})",
            R"(400 "rank_by": the model was trained without)"},
           {std::string(100'000, '[') + std::string(100'000, ']'),
            "400 the body is nested more than 4 deep"},
           {Json{{"history", std::vector(10'001, 1)}}.dump(),
            R"(400 "history" has 10001 elements, and the limit is 10000)"},
           {std::string(internal::kMostBodyBytes + 1, ' '),
            "413 the body is longer than 1048576 bytes"}})
    expect("recommend", body, start);
  expect("recommend", Json{{"history", std::vector(10'000, 1)}, {"k", 1000}}.dump(), "200");
  expect("score", R"({"user": 1})", R"(400 the body needs "candidates")");
  expect("similar", R"({"item": "x"})", R"(404 the model does not know the item "x")");
  expect("events", R"({"user": "guest", "item": 1})",
         R"(400 the user "guest" stands for a missing id)");
  expect("events", R"({"user": "a\u0000", "item": 1})", "400 the id of the user holds a zero byte");
  expect("events", R"({"user": 1, "item": 1, "details": {"item": 2}})",
         "400 a detail cannot be called");
  expect("nothing", "{}", "404 there is no path");
  EXPECT_THAT(client.Get("/v1/events").headers,
              AllOf(HasSubstr(" 405 "), HasSubstr("Allow: POST")));
  EXPECT_EQ(Contents(served.directory.Path(kJournalFile)), "");
}

TEST(AccessTest, NeedsATokenBeyondTheLoopbackAndFromAWebPage) {
  for (const char* host : {"0.0.0.0", "::", "192.0.2.1"})
    EXPECT_THAT(Outcome(CheckServerOptions({.host = host})), HasSubstr("needs a token"));
  for (const char* host : {"127.0.0.1", "::1", "localhost"})
    EXPECT_EQ(Outcome(CheckServerOptions({.host = host})), "OK");

  Served served;
  served.Connect();
  const Json event = {{"user", 1}, {"item", 1}};
  EXPECT_THAT(Client(served.port(), {"Origin: null"}).Record(event).error(), StartsWith("403"));

  const Client stranger = served.Connect({.token = "sesame"});
  for (const char* wrong : {"Bearer sesam", "Bearer sesamesesame", "Bearer ", "Basic sesame"})
    EXPECT_EQ(Client(served.port(), {std::string("Authorization: ") + wrong}).Record(event).status,
              401);
  for (const char* path : {"/metrics", "/openapi.json", "/nothing"})
    EXPECT_THAT(stranger.Get(path).headers, HasSubstr("WWW-Authenticate: Bearer"));
  EXPECT_EQ(stranger.Get("/healthz").json(), Json({{"status", "ok"}}));
  const Client known(served.port(), {"Authorization: bearer sesame", "Origin: null"});
  EXPECT_EQ(known.Record(event).status, 200);
  EXPECT_EQ(known.Get("/healthz").json()["model"]["items"], 30);
  EXPECT_EQ(known.Metric(R"(reel_requests_total{path="/v1/events",status="401"})"), 4);
  EXPECT_EQ(known.Metric(R"(reel_request_seconds_count{path="other"})"), 1);
  EXPECT_EQ(known.Metric("reel_posting_users"), 1);
}

// Client holds every exchange of every test to the document too.
TEST(DocumentTest, HasTheServersPathsMembersAndLimits) {
  Served served;
  const Client client = served.Connect();
  EXPECT_EQ(client.Get("/openapi.json").json(), ApiDocument());
  ASSERT_EQ(ApiDocument()["paths"].size(), 7);
  for (const auto& [path, methods] : ApiDocument()["paths"].items()) {
    if (methods.contains("get")) {
      EXPECT_EQ(client.Get(path).status, 200);
      continue;
    }
    const Json& content = methods["post"]["requestBody"]["content"]["application/json"];
    EXPECT_EQ(client.Post(path, content["example"].dump()).error(), "200 ");
    const std::string name = content["schema"]["$ref"];
    const Json& members = ApiDocument()[Json::json_pointer(name.substr(1))]["properties"];
    const std::string listed = client.Post(path, R"({"?": 1})").json()["error"];
    EXPECT_EQ(std::ranges::count(listed, ','), members.size()) << listed;
    for (const auto& [member, schema] : members.items()) {
      EXPECT_THAT(listed, HasSubstr('"' + member + '"'));
      const int most = schema.value("maxItems", schema.value("maximum", 0));
      if (most == 0) continue;
      const Json too_much =
          schema.contains("maximum") ? Json(most + 1) : Json(std::vector(most + 1, 1));
      EXPECT_THAT(client.Post(path, Json{{member, too_much}}.dump()).error(),
                  ::testing::EndsWith(" " + std::to_string(most)));
    }
  }
  EXPECT_EQ(Departure(Json{{"error", "a"}, {"more", 1}}, {{"$ref", "#/components/schemas/Error"}}),
            "more: is not documented");
}

}  // namespace
}  // namespace reel
