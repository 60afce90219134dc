// What passes between the connections and the endpoints.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace reel::internal {

using Clock = std::chrono::steady_clock;

struct HttpRequest {
  std::string method;
  // Without any query.
  std::string path;
  std::string authorization;
  // Browsers say which page a request comes from, and other clients do not.
  bool has_origin = false;
  std::string body;
  // When its first byte came.
  Clock::time_point start;
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::string_view type = "application/json";
  // Any further header, as in "Allow: POST".
  std::string_view header;
};

HttpReply ErrorReply(int status, std::string_view cause, std::string_view header = {});
// 503, with the advice to try again.
HttpReply BusyReply(std::string_view cause);

// Any thread may call it, once.
using Respond = std::function<void(HttpReply)>;

// The calls come from several threads at once, and must not wait for anything.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // A refusal, if the head alone tells that the body is not worth reading.
  virtual std::optional<HttpReply> Screen(const HttpRequest& head) = 0;
  virtual void Handle(HttpRequest request, Respond respond) = 0;
  // Told of every reply. `head` is empty if none could be read.
  virtual void Note(const HttpRequest& head, int status) = 0;
  virtual void CountConnections(int change) = 0;
};

}  // namespace reel::internal
