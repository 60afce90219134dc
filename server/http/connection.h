#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>

#include "reel/server/http/messages.h"

namespace reel::internal {

using Socket =
    boost::asio::basic_stream_socket<boost::asio::ip::tcp, boost::asio::io_context::executor_type>;

class Connection;

// The connections of one thread, which is the only one to touch them. Where they run short of
// places or of memory, the client that has kept the server waiting longest is dismissed. So no
// number of slow or idle clients shuts out a quick one.
class Connections {
 public:
  struct Limits {
    int64_t connections = 0;
    int64_t held_bytes = 0;
    std::chrono::seconds idle_time{0};
  };

  Connections(HttpHandler& handler, Limits limits) : handler_(handler), limits_(limits) {}

  void Adopt(Socket socket);
  // Dismisses the clients whose time is up.
  void Sweep();
  // From now on a connection ends with its reply, or after a moment if it is idle.
  void Drain() { draining_ = Clock::now(); }
  bool drained() const { return draining_ && on_client_.empty() && on_handler_.empty(); }

 private:
  friend class Connection;
  using List = std::list<std::shared_ptr<Connection>>;

  void KeepWithinMemory();

  HttpHandler& handler_;
  Limits limits_;
  // By whom they wait for. Those that have waited longest come first.
  List on_client_;
  List on_handler_;
  int64_t held_bytes_ = 0;
  // Since when.
  std::optional<Clock::time_point> draining_;
  // Bytes are read only once they have come, so an idle connection has no buffer of its own.
  std::array<char, 64 << 10> buffer_ = {};
};

}  // namespace reel::internal
