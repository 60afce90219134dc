#include "reel/server/api.h"

#include <algorithm>
#include <array>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "reel/core/internal/status.h"
#include "reel/server/batch.h"
#include "reel/server/replies.h"

namespace reel::internal {
namespace {

constexpr std::string_view kHealthPath = "/healthz";
constexpr std::string_view kMetricsPath = "/metrics";
constexpr std::string_view kDocumentPath = "/openapi.json";
constexpr std::array kPaths = {kRecommendPath, kScorePath,   kSimilarPath, kEventsPath,
                               kHealthPath,    kMetricsPath, kDocumentPath};

constexpr const char* kDocument =
#include "openapi.inc"
    ;

bool IsKnown(std::string_view path) { return std::ranges::count(kPaths, path) > 0; }
bool TakesPosts(std::string_view path) { return path.starts_with("/v1/"); }

// In a time that does not tell how much of it is right.
bool IsSecret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference = difference | static_cast<uint8_t>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

WorkQueue::Options QueueFor(const Model& model, int64_t most_waiting) {
  // While one thread has the GPU, the other reads the next batch and writes the last one's replies.
  if (model.device().is_cuda())
    return {.threads = 2, .shares = 1, .most_waiting = most_waiting, .most_in_batch = 256};
  // Steps of streams share a pass over the weights. More would only delay the first of them.
  return {.threads = model.concurrency(),
          .shares = model.concurrency(),
          .most_waiting = most_waiting,
          .most_in_batch = 16};
}

}  // namespace

Api::Api(LiveRun& run, std::string token, int64_t most_waiting)
    : run_(run),
      token_(std::move(token)),
      queue_(QueueFor(run.model(), most_waiting), [this](std::span<Call> calls) {
        metrics_.NoteBatch(std::ssize(calls));
        AnswerBatch(run_, calls);
      }) {}

std::optional<HttpReply> Api::Screen(const HttpRequest& head) {
  if (head.path != kHealthPath && !IsAuthorized(head))
    return ErrorReply(
        401, "this needs the header \"Authorization: Bearer TOKEN\", with the server's token",
        "WWW-Authenticate: Bearer");
  if (!IsKnown(head.path))
    return ErrorReply(404, Text("there is no path ", Quoted(head.path), "; see ", kDocumentPath));
  if (!TakesPosts(head.path)) {
    if (head.method == "GET" || head.method == "HEAD") return std::nullopt;
    return ErrorReply(405, head.path + " takes GET", "Allow: GET, HEAD");
  }
  if (head.method != "POST") return ErrorReply(405, head.path + " takes POST", "Allow: POST");
  // Or else any page that is open on this machine could read histories and post events.
  if (token_.empty() && head.has_origin)
    return ErrorReply(
        403, "a request with an Origin header, as from a web page, needs a server with a token");
  return std::nullopt;
}

void Api::Handle(HttpRequest request, Respond respond) {
  if (TakesPosts(request.path)) {
    queue_.Push({std::move(request), std::move(respond)});
  } else if (request.path == kHealthPath) {
    respond(HealthReply(run_.health(), run_.model(), IsAuthorized(request)));
  } else if (request.path == kMetricsPath) {
    respond({.body = metrics_.Describe(run_, queue_.size()), .type = "text/plain; version=0.0.4"});
  } else {
    respond({.body = kDocument});
  }
}

void Api::Note(const HttpRequest& head, int status) {
  metrics_.NoteReply(IsKnown(head.path) ? std::string_view(head.path) : "other", status,
                     std::chrono::duration<double>(Clock::now() - head.start).count());
}

bool Api::IsAuthorized(const HttpRequest& head) const {
  constexpr std::string_view kScheme = "Bearer ";
  if (token_.empty()) return true;
  if (!absl::StartsWithIgnoreCase(head.authorization, std::string(kScheme))) return false;
  std::string given = head.authorization.substr(kScheme.size());
  absl::StripAsciiWhitespace(&given);
  return IsSecret(given, token_);
}

}  // namespace reel::internal
