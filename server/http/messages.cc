#include "reel/server/http/messages.h"

#include "reel/core/internal/json_text.h"

namespace reel::internal {

HttpReply ErrorReply(int status, std::string_view cause, std::string_view header) {
  return {.status = status, .body = R"({"error":)" + JsonString(cause) + "}\n", .header = header};
}

HttpReply BusyReply(std::string_view cause) { return ErrorReply(503, cause, "Retry-After: 1"); }

}  // namespace reel::internal
