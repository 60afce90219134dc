#include "reel/server/http/request_reader.h"

#include <optional>
#include <utility>

#include <absl/strings/str_cat.h>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "reel/core/internal/status.h"
#include "reel/server/http/limits.h"

namespace reel::internal {

namespace http = boost::beast::http;

struct RequestReader::Parser : http::request_parser<http::string_body> {
  Parser() {
    header_limit(kMostHeadBytes);
    body_limit(kMostBodyBytes);
  }
};

RequestReader::RequestReader() : parser_(std::make_unique<Parser>()) {}
RequestReader::~RequestReader() = default;

RequestReader::Step RequestReader::Read() {
  const bool had_head = parser_->is_header_done();
  size_t used = 0;
  boost::beast::error_code error;
  // Some clients end a body with a line break that its length leaves out.
  if (!parser_->got_some()) used = std::min(unread_.find_first_not_of("\r\n"), unread_.size());
  while (!error && used < unread_.size() && !parser_->is_done() &&
         parser_->is_header_done() == had_head)
    used += parser_->put(boost::asio::buffer(unread_) + used, error);
  unread_.erase(0, used);
  // Some versions of Beast limit only the part of a head that they have yet to take.
  if (!had_head && parser_->got_some()) head_bytes_ += static_cast<int64_t>(used);
  if (unread_.empty() && unread_.capacity() > kMostHeadBytes) unread_.shrink_to_fit();

  if (error == http::error::header_limit || head_bytes_ > kMostHeadBytes ||
      (error == http::error::need_more && unread_.size() > kMostHeadBytes))
    return Refuse(431, Text("the headers are longer than ", kMostHeadBytes, " bytes"));
  if (error == http::error::body_limit ||
      (parser_->is_header_done() && parser_->content_length().value_or(0) > kMostBodyBytes)) {
    TakeHead();
    return Refuse(413, Text("the body is longer than ", kMostBodyBytes, " bytes"));
  }
  if (error && error != http::error::need_more)
    return Refuse(400, "this is not a request of HTTP/1.1: " + error.message());
  if (parser_->is_header_done() && !had_head) {
    TakeHead();
    // A proxy in front might see the next request start elsewhere.
    const auto& head = parser_->get();
    if (head.count(http::field::transfer_encoding) > 0 && !parser_->chunked())
      return Refuse(400, "the only transfer encoding that can be read is chunked");
    return Step::kHead;
  }
  if (!parser_->is_done()) return Step::kNeedsBytes;
  request_.body = std::move(parser_->get().body());
  return Step::kWhole;
}

void RequestReader::Restart() {
  parser_ = std::make_unique<Parser>();
  request_ = {};
  head_bytes_ = 0;
}

bool RequestReader::has_begun() const { return parser_->got_some() || !unread_.empty(); }
bool RequestReader::has_body_to_come() const { return !parser_->is_done(); }

int64_t RequestReader::held_bytes() const {
  // The shortest header, once it is parsed, takes about so many times its length.
  constexpr int64_t kGrowth = 24;
  return std::ssize(unread_) + kGrowth * head_bytes_ + std::ssize(parser_->get().body());
}

RequestReader::Step RequestReader::Refuse(int status, std::string_view cause) {
  refusal_ = ErrorReply(status, cause);
  return Step::kRefused;
}

void RequestReader::TakeHead() {
  const auto& head = parser_->get();
  request_.method = std::string(head.method_string());
  request_.path = std::string(head.target().substr(0, head.target().find('?')));
  request_.authorization = std::string(head[http::field::authorization]);
  request_.has_origin = head.count(http::field::origin) > 0;
  keeps_alive_ = head.keep_alive();
  awaits_continue_ = boost::beast::iequals(head[http::field::expect], "100-continue");
}

std::string BytesOf(const HttpReply& reply, const HttpRequest& head, bool keeps_alive) {
  std::string bytes = absl::StrCat(
      "HTTP/1.1 ", reply.status, " ",
      std::string(http::obsolete_reason(http::int_to_status(reply.status))),
      "\r\nContent-Type: ", std::string(reply.type), "\r\nContent-Length: ", reply.body.size(),
      "\r\nConnection: ", keeps_alive ? "keep-alive" : "close", "\r\n");
  if (!reply.header.empty()) (bytes += reply.header) += "\r\n";
  bytes += "\r\n";
  return head.method == "HEAD" ? bytes : std::move(bytes) + reply.body;
}

}  // namespace reel::internal
