// Clients for the tests of the server, which reach only the loopback.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "reel/serve/request.h"

namespace reel {

using Json = nlohmann::json;

// server/openapi.json.
const Json& ApiDocument();
// Where `value` departs from `schema`, or else nothing.
std::string Departure(const Json& value, const Json& schema);

struct Reply {
  Json json() const { return Json::parse(body); }
  // The status and the cause, as in "400 the body is not JSON".
  std::string error() const;
  Recommendation answer() const;

  // 0 if none came.
  int status = 0;
  std::string headers;
  std::string body;
};

// libcurl, on one connection. It fails the test if a reply, or a request that is accepted, departs
// from the OpenAPI document.
class Client {
 public:
  explicit Client(int port, std::vector<std::string> headers = {});

  Reply Get(const std::string& path) const { return Send("GET", path, ""); }
  Reply Post(const std::string& path, const std::string& body) const {
    return Send("POST", path, body);
  }
  Reply Recommend(const Json& body) const { return Post("/v1/recommend", body.dump()); }
  Reply Record(const Json& body) const { return Post("/v1/events", body.dump()); }
  Reply Send(const std::string& method, const std::string& path, const std::string& body) const;

  // The value of a line of /metrics, or -1.
  double Metric(const std::string& name) const;

 private:
  int port_;
  std::vector<std::string> headers_;
  std::shared_ptr<void> curl_;
};

// For what no well-behaved client does.
class RawClient {
 public:
  explicit RawClient(int port);
  ~RawClient();
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;

  // As much of them as the server takes.
  void Send(std::string_view bytes) const;
  // Until it has `end`, or the server closes.
  std::string Receive(std::string_view end = "") const;

 private:
  int socket_;
};

// The head of a request to post so many bytes.
std::string PostHead(const std::string& path, size_t bytes, const std::string& more_headers = "");

}  // namespace reel
