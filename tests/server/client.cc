#include "reel/tests/server/client.h"

#include <array>
#include <cmath>

#include <absl/strings/ascii.h>
#include <curl/curl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "reel/tests/support.h"

namespace reel {
namespace {

Json Resolved(const Json& node) {
  if (!node.contains("$ref")) return node;
  return ApiDocument().at(Json::json_pointer(node["$ref"].get<std::string>().substr(1)));
}

bool IsOfType(const Json& value, const Json& type) {
  if (type.is_array())
    return std::ranges::any_of(type, [&](const Json& one) { return IsOfType(value, one); });
  if (type != "integer") return type == value.type_name();
  return value.is_number() && value.get<double>() == std::floor(value.get<double>());
}

std::string DepartureOfMembers(const Json& object, const Json& schema) {
  for (const Json& name : schema.value("required", Json::array())) {
    if (!object.contains(name)) return "lacks " + name.dump();
  }
  const Json known = schema.value("properties", Json::object());
  const Json others = schema.value("additionalProperties", Json::object());
  for (const auto& [name, member] : object.items()) {
    const Json own = known.value(name, others);
    const std::string fault = own == false ? "is not documented" : Departure(member, own);
    if (!fault.empty()) return name + ": " += fault;
  }
  return "";
}

void ExpectDocumented(const std::string& method, const std::string& path, const std::string& body,
                      const Reply& reply) {
  const Json& paths = ApiDocument()["paths"];
  const std::string verb = absl::AsciiStrToLower(method);
  if (reply.status == 0 || !paths.contains(path) || !paths[path].contains(verb)) return;
  const Json& operation = paths[path][verb];
  const std::string status = std::to_string(reply.status);
  ASSERT_TRUE(operation["responses"].contains(status)) << path << " " << reply.body;
  const Json response = Resolved(operation["responses"][status]);
  const auto content = response["content"].begin();
  EXPECT_THAT(reply.headers, HasSubstr("Content-Type: " + content.key()));
  const bool is_json = content.key() == "application/json";
  EXPECT_EQ(Departure(is_json ? reply.json() : Json(reply.body), content->at("schema")), "")
      << reply.body;
  if (reply.status != 200 || verb != "post") return;
  const Json& schema = operation["requestBody"]["content"]["application/json"]["schema"];
  EXPECT_EQ(Departure(Json::parse(body), schema), "") << body;
}

size_t AppendTo(const char* bytes, size_t /*one*/, size_t count, void* text) {
  static_cast<std::string*>(text)->append(bytes, count);
  return count;
}

}  // namespace

const Json& ApiDocument() {
  static const Json document = Json::parse(Contents(SourcePath("server/openapi.json")));
  return document;
}

std::string Departure(const Json& value, const Json& schema) {
  const Json own = Resolved(schema);
  const auto fits = [&](const Json& option) { return Departure(value, option).empty(); };
  if ((own.contains("type") && !IsOfType(value, own["type"])) ||
      (own.contains("anyOf") && std::ranges::none_of(own["anyOf"], fits)) ||
      (own.contains("enum") && std::ranges::count(own["enum"], value) == 0) ||
      (value.is_number() &&
       (value < own.value("minimum", value) || value > own.value("maximum", value))) ||
      value.size() > own.value("maxItems", own.value("maxProperties", value.size())))
    return value.dump().substr(0, 40) + " does not fit " + own.dump().substr(0, 200);
  if (value.is_object()) return DepartureOfMembers(value, own);
  for (size_t i = 0; value.is_array() && own.contains("items") && i < value.size(); ++i) {
    if (std::string fault = Departure(value[i], own["items"]); !fault.empty()) return fault;
  }
  return "";
}

std::string Reply::error() const {
  return std::to_string(status) + " " + (status > 0 ? json().value("error", "") : "");
}

Recommendation Reply::answer() const {
  Require(status == 200, "Reply", error());
  const Json all = json();
  Recommendation own = {.unknown_events = all.value("unknown_events", 0),
                        .by_popularity = all.value("by_popularity", false)};
  for (const Json& item : all["items"]) own.items.push_back({item["id"], item["score"]});
  return own;
}

Client::Client(int port, std::vector<std::string> headers)
    : port_(port), headers_(std::move(headers)) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  Require(started == CURLE_OK, "Client", "libcurl did not start");
  curl_ = {curl_easy_init(), curl_easy_cleanup};
}

Reply Client::Send(const std::string& method, const std::string& path,
                   const std::string& body) const {
  Reply reply;
  CURL* curl = curl_.get();
  curl_slist* headers = nullptr;
  for (const std::string& header : headers_) headers = curl_slist_append(headers, header.c_str());
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, ("http://127.0.0.1:" + std::to_string(port_) + path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 120L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_easy_setopt(curl, CURLOPT_NOBODY, method == "HEAD" ? 1L : 0L);
  if (method == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, std::ssize(body));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.data());
  }
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, AppendTo);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &reply.headers);
  int64_t status = 0;
  if (curl_easy_perform(curl) == CURLE_OK) curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  curl_slist_free_all(headers);
  reply.status = static_cast<int>(status);
  ExpectDocumented(method, path, body, reply);
  return reply;
}

double Client::Metric(const std::string& name) const {
  const std::string text = Get("/metrics").body;
  const size_t line = text.find("\n" + name + " ");
  return line == std::string::npos ? -1 : std::stod(text.substr(line + name.size() + 2));
}

RawClient::RawClient(int port) : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const timeval patience = {.tv_sec = 120};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  const sockaddr_in address = {.sin_family = AF_INET,
                               .sin_port = htons(static_cast<uint16_t>(port)),
                               .sin_addr = {htonl(INADDR_LOOPBACK)}};
  Require(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0,
          "RawClient", "nothing listens on ", port);
}

RawClient::~RawClient() { close(socket_); }

void RawClient::Send(std::string_view bytes) const {
  send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

std::string RawClient::Receive(std::string_view end) const {
  std::string text;
  std::array<char, 4096> piece = {};
  while (end.empty() || text.find(end) == std::string::npos) {
    const ssize_t count = recv(socket_, piece.data(), piece.size(), 0);
    if (count <= 0) break;
    text.append(piece.data(), count);
  }
  return text;
}

std::string PostHead(const std::string& path, size_t bytes, const std::string& more_headers) {
  return "POST " + path +
         " HTTP/1.1\r\nHost: localhost\r\nContent-Length: " + std::to_string(bytes) + "\r\n" +
         more_headers + "\r\n";
}

}  // namespace reel
