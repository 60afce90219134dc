#include "reel/server/http/listener.h"

#include <algorithm>
#include <deque>
#include <thread>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <sys/resource.h>

#include "reel/core/internal/status.h"
#include "reel/core/internal/threads.h"
#include "reel/server/http/connection.h"
#include "reel/server/http/limits.h"

namespace reel::internal {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;
using asio::ip::tcp;

absl::StatusOr<asio::ip::address> AddressOf(const std::string& host) {
  ErrorCode error;
  asio::ip::address address =
      asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (!error) return address;
  return BadInput("the host must be an IP address, such as 127.0.0.1 or 0.0.0.0, got ",
                  Quoted(host));
}

// A new model and its tables must still find files to open.
int64_t MostConnections(int64_t wanted) {
  constexpr rlim_t kOtherFiles = 128;
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
  const rlim_t spare = files.rlim_cur - std::min(kOtherFiles, files.rlim_cur / 2);
  return static_cast<int64_t>(std::min<rlim_t>(wanted, spare));
}

// A thread with its own connections. It ends once they have drained.
class Loop {
 public:
  Loop(HttpHandler& handler, Connections::Limits limits) : connections_(handler, limits) { Tick(); }

  asio::io_context& io() { return io_; }
  void Start() {
    thread_ = std::jthread([this] {
      WakeWithoutPreempting();
      io_.run();
    });
  }
  void Join() { thread_ = {}; }

  // Any thread may call these two, and they take effect in order.
  void Adopt(Socket socket) {
    asio::post(io_,
               [this, own = std::move(socket)]() mutable { connections_.Adopt(std::move(own)); });
  }
  void Drain() {
    asio::post(io_, [this] { connections_.Drain(); });
  }

 private:
  void Tick() {
    timer_.expires_after(std::chrono::milliseconds(100));
    timer_.async_wait([this](const ErrorCode& /*error*/) {
      connections_.Sweep();
      if (!connections_.drained()) Tick();
    });
  }

  asio::io_context io_{1};
  asio::steady_timer timer_{io_};
  Connections connections_;
  std::jthread thread_;
};

}  // namespace

// The first loop also accepts, and deals the connections out in turn.
class Listener::State {
 public:
  State(const Options& options, HttpHandler& handler)
      : loops_(MakeLoops(options, handler)), acceptor_(loops_[0].io()), pause_(loops_[0].io()) {}

  absl::Status Listen(const tcp::endpoint& endpoint) {
    ErrorCode error;
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    if (!error) acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    if (!error) acceptor_.non_blocking(true, error);
    if (error)
      return absl::FailedPreconditionError(
          Text("cannot listen on ", endpoint, ": ", error.message()));
    port_ = acceptor_.local_endpoint().port();
    AwaitClients();
    std::ranges::for_each(loops_, &Loop::Start);
    return absl::OkStatus();
  }

  void Stop() {
    asio::post(loops_[0].io(), [this] {
      // Those whom the system has let in would be cut off.
      for (int left = tcp::acceptor::max_listen_connections; left > 0 && !AcceptOne();) --left;
      ErrorCode ignored;
      acceptor_.close(ignored);
      std::ranges::for_each(loops_, &Loop::Drain);
    });
    std::ranges::for_each(loops_, &Loop::Join);
  }

  int port() const { return port_; }

 private:
  static std::deque<Loop> MakeLoops(const Options& options, HttpHandler& handler) {
    const int64_t connections = MostConnections(options.connections);
    const int64_t count = std::min<int64_t>(options.threads, connections);
    std::deque<Loop> loops;
    for (int64_t loop = 0; loop < count; ++loop) {
      loops.emplace_back(handler, Connections::Limits{.connections = connections / count,
                                                      .held_bytes = kMostHeldBytes / count,
                                                      .idle_time = options.idle_time});
    }
    return loops;
  }

  ErrorCode AcceptOne() {
    Loop& loop = loops_[accepted_ % loops_.size()];
    Socket socket(loop.io());
    ErrorCode error;
    acceptor_.accept(socket, error);
    if (error) return error;
    ++accepted_;
    loop.Adopt(std::move(socket));
    return {};
  }

  void AwaitClients() {
    if (!acceptor_.is_open()) return;
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](const ErrorCode& /*error*/) {
      constexpr int kAtOnce = 16;
      ErrorCode error;
      for (int i = 0; i < kAtOnce && !error; ++i) error = AcceptOne();
      if (!error || error == asio::error::would_block) {
        AwaitClients();
        return;
      }
      // The process is short of files or of memory, and the client is still there.
      pause_.expires_after(std::chrono::milliseconds(10));
      pause_.async_wait([this](const ErrorCode& /*error*/) { AwaitClients(); });
    });
  }

  std::deque<Loop> loops_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  size_t accepted_ = 0;
  int port_ = 0;
};

absl::StatusOr<bool> IsLoopback(const std::string& host) {
  REEL_ASSIGN_OR_RETURN(const asio::ip::address address, AddressOf(host));
  return address.is_loopback();
}

absl::StatusOr<std::unique_ptr<Listener>> Listener::Start(const Options& options,
                                                          HttpHandler& handler) {
  REEL_ASSIGN_OR_RETURN(const asio::ip::address address, AddressOf(options.host));
  auto state = std::make_unique<State>(options, handler);
  REEL_RETURN_IF_ERROR(state->Listen({address, static_cast<uint16_t>(options.port)}));
  return std::unique_ptr<Listener>(new Listener(std::move(state)));
}

Listener::Listener(std::unique_ptr<State> state) : state_(std::move(state)) {}
Listener::~Listener() = default;

void Listener::Stop() { state_->Stop(); }
int Listener::port() const { return state_->port(); }

}  // namespace reel::internal
