#include "reel/tests/fuzz/request_targets.h"

#include <fstream>
#include <memory>

#include <nlohmann/json.hpp>
#include <sys/mman.h>
#include <unistd.h>

#include "reel/core/error.h"
#include "reel/recommend/journal.h"
#include "reel/server/batch.h"
#include "reel/server/http/request_reader.h"
#include "reel/tests/paths.h"

namespace reel {
namespace {

using internal::HttpRequest;
using internal::RequestReader;

std::string PathInMemory() {
  return "/proc/self/fd/" + std::to_string(memfd_create("", MFD_CLOEXEC));
}

// Of a model with features of events, of users and of items.
LiveRun& FuzzedRun() {
  static const std::unique_ptr<LiveRun> run =
      LiveRun::Open({.journal = PathInMemory(), .slots = 2, .max_event_bytes = 4096},
                    {.run = SourceDirectory() + "/tests/stored/2/features/model.safetensors",
                     .overrides = {"device=cpu"}})
          .value();
  return *run;
}

// The whole requests among `bytes`, which arrive so many at a time.
std::vector<HttpRequest> RequestsIn(std::string_view bytes, size_t at_once) {
  std::vector<HttpRequest> requests;
  RequestReader reader;
  for (auto step = reader.Read(); step != RequestReader::Step::kRefused; step = reader.Read()) {
    if (step == RequestReader::Step::kWhole) {
      requests.push_back(reader.request());
      reader.Restart();
    } else if (step == RequestReader::Step::kNeedsBytes) {
      if (bytes.empty()) break;
      reader.Add(bytes.substr(0, at_once));
      bytes.remove_prefix(std::min(at_once, bytes.size()));
    }
  }
  return requests;
}

std::string Posted(std::string_view path, const std::string& body) {
  return "POST " + std::string(path) +
         " HTTP/1.1\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

constexpr std::array kPosts = {internal::kRecommendPath, internal::kScorePath,
                               internal::kSimilarPath, internal::kEventsPath};

}  // namespace

// Bytes that start with a brace are a body, which goes to every path. Others are a connection's.
bool RunRequests(std::string_view bytes) {
  std::vector<HttpRequest> requests = RequestsIn(bytes, bytes.size());
  Require(std::ranges::equal(requests, RequestsIn(bytes, 7), {}, &HttpRequest::body,
                             &HttpRequest::body),
          "Fuzz", "requests must not depend on how their bytes arrive");
  for (size_t i = 0; bytes.starts_with('{') && i < kPosts.size(); ++i)
    requests.push_back({.path = std::string(kPosts[i]), .body = std::string(bytes)});

  std::vector<internal::HttpReply> replies;
  std::vector<internal::Call> calls;
  for (HttpRequest& request : requests) {
    if (std::ranges::count(kPosts, request.path) == 0) continue;
    calls.push_back({std::move(request), [&](auto reply) { replies.push_back(std::move(reply)); }});
  }
  AnswerBatch(FuzzedRun(), calls);
  Require(replies.size() == calls.size(), "Fuzz", "every request must get one reply");
  for (const internal::HttpReply& reply : replies)
    Require(reply.status < 500 && nlohmann::json::accept(reply.body), "Fuzz", reply.body);
  return std::ranges::count(replies, 200, &internal::HttpReply::status) > 0;
}

std::vector<std::string> RequestSeeds() {
  const std::string chunked =
      "POST /v1/recommend HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n";
  return {
      R"({"history": ["item1", 2, 3.0], "times": [1700000000, "2024-01-31", 1.8e12], "k": 3})",
      R"({"history": ["item3"], "details": [{"event": "view"}], "deny": ["item1"], "allow": null})",
      R"({"user": "\u00e9", "item": "item1", "time": 1700000000.5, "details": {"a": [1], "b": true}})",
      R"({"user": 7, "candidates": ["item1", "x"], "time": null})",
      Posted("/v1/similar?x", R"({"item": "item1", "allow": ["item3"]})") +
          Posted("/v1/recommend", R"({"user": "u", "rank_by": {"liked": 1}, "retrieve": 5})"),
      chunked + "5;x=y\r\n{\"use\r\n6\r\nr\": 1}\r\n0\r\nTrailer: 1\r\n\r\n"};
}

bool RunJournal(std::string_view bytes) {
  static const std::string path = PathInMemory();
  std::ofstream(path, std::ios::binary) << bytes;
  int64_t events = 0;
  const auto open = [&] {
    events = 0;
    return internal::Journal::Open(path, {.user = "user", .item = "item"},
                                   [&](const PostedEvent& /*event*/) { ++events; });
  };
  if (const auto journal = open();
      !journal.ok() || !(*journal)->Append({"u", "a", 1'700'000'000}).ok())
    return false;
  const int64_t before = events;
  Require(open().ok() && events == before + 1, "Fuzz", "a journal must keep what it was given");
  return true;
}

std::vector<std::string> JournalSeeds() {
  return {R"({"user":"a","item":"b","timestamp":"2024-01-31T08:26:00Z","stars":"4","event":null}
{"user":"c","item":"d","timestamp":"2024-01-31T08:27:00Z"}
{"user":"c","it)",
          "{\"who\":\"a\",\"sku\":\"b\"}\n{\"who\":\"a\",\"sku\":\"c\",\"x\":\"y\"}"};
}

}  // namespace reel
