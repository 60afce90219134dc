#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "reel/server/http/messages.h"

namespace reel::internal {

// Turns a connection's bytes into one request after another, with Boost.Beast's parser and within
// the limits.
class RequestReader {
 public:
  enum class Step : uint8_t {
    kNeedsBytes,
    // request() has all but its body. It comes once for each.
    kHead,
    kWhole,
    // Nothing can follow it.
    kRefused,
  };

  RequestReader();
  ~RequestReader();
  RequestReader(const RequestReader&) = delete;
  RequestReader& operator=(const RequestReader&) = delete;

  void Add(std::string_view bytes) { unread_ += bytes; }
  // As far as the bytes so far go.
  Step Read();
  // After a request, goes on to the next.
  void Restart();

  HttpRequest& request() { return request_; }
  const HttpReply& refusal() const { return refusal_; }
  // Whether any of a request has come, and the memory that it takes.
  bool has_begun() const;
  int64_t held_bytes() const;

  // These three are known from the head on.
  bool keeps_alive() const { return keeps_alive_; }
  bool has_body_to_come() const;
  // Whether the client waits for "100 Continue" before it sends that.
  bool awaits_continue() const { return awaits_continue_; }

 private:
  struct Parser;

  Step Refuse(int status, std::string_view cause);
  void TakeHead();

  std::unique_ptr<Parser> parser_;
  std::string unread_;
  int64_t head_bytes_ = 0;
  HttpRequest request_;
  HttpReply refusal_;
  bool keeps_alive_ = false;
  bool awaits_continue_ = false;
};

// The status line, the headers and, unless the request was HEAD, the body.
std::string BytesOf(const HttpReply& reply, const HttpRequest& head, bool keeps_alive);

}  // namespace reel::internal
