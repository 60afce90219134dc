#include "reel/server/http/connection.h"

#include <optional>
#include <string_view>

#include <boost/asio/post.hpp>

#include "reel/core/internal/status.h"
#include "reel/server/http/limits.h"
#include "reel/server/http/request_reader.h"

namespace reel::internal {
namespace {

namespace asio = boost::asio;
using ErrorCode = boost::system::error_code;

// For a request that was already on its way when the server began to stop.
constexpr std::chrono::milliseconds kLastMoment(200);
// Closing with bytes unread resets a connection, and the client may then never see its refusal.
constexpr std::chrono::seconds kLingerTime(1);

}  // namespace

// One client's requests, in turn. The socket never blocks, and has at most one wait under way.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(Connections& all, Socket socket) : all_(all), socket_(std::move(socket)) {}

  void Start() {
    ErrorCode ignored;
    socket_.non_blocking(true, ignored);
    socket_.set_option(asio::ip::tcp::no_delay(true), ignored);
    place_ = all_.on_client_.insert(all_.on_client_.end(), shared_from_this());
    all_.handler_.CountConnections(1);
  }

  // Reads what has come, and goes on from there.
  void Receive() {
    ErrorCode error;
    const size_t bytes = socket_.read_some(asio::buffer(all_.buffer_), error);
    if (error && error != asio::error::would_block) {
      Close();
    } else if (error || phase_ == Phase::kLingering) {
      AwaitBytes();
    } else {
      reader_.Add({all_.buffer_.data(), bytes});
      Advance();
    }
  }

  // Ends it at once, with a refusal unless a reply has begun.
  void Dismiss(const HttpReply& refusal) {
    if (phase_ == Phase::kIdle) reader_.request().start = Clock::now();
    if (phase_ == Phase::kIdle || phase_ == Phase::kReading) {
      all_.handler_.Note(reader_.request(), refusal.status);
      SendIfRoom(BytesOf(refusal, reader_.request(), /*keeps_alive=*/false));
    }
    Close();
  }

  void CheckTime(Clock::time_point now) {
    const auto waited = now - since_;
    const std::chrono::seconds idle_time = all_.limits_.idle_time;
    if (phase_ == Phase::kIdle && all_.draining_ && now - *all_.draining_ > kLastMoment) {
      Close();
    } else if (phase_ == Phase::kIdle && waited > idle_time) {
      Dismiss(ErrorReply(408, Text("the connection was idle for ", idle_time.count(), " s")));
    } else if (phase_ != Phase::kIdle &&
               waited > (phase_ == Phase::kLingering ? kLingerTime : kTransferTime)) {
      Dismiss(
          ErrorReply(408, Text("the request took over ", kTransferTime.count(), " s to arrive")));
    }
  }

  int64_t held_bytes() const { return held_bytes_; }

 private:
  enum class Phase : uint8_t { kIdle, kReading, kHandling, kWriting, kLingering, kClosed };

  Connections::List& list() const {
    return phase_ == Phase::kHandling ? all_.on_handler_ : all_.on_client_;
  }

  void Enter(Phase phase) {
    Connections::List& from = list();
    phase_ = phase;
    since_ = Clock::now();
    list().splice(list().end(), from, place_);
  }

  void Hold(int64_t bytes) { all_.held_bytes_ += bytes - std::exchange(held_bytes_, bytes); }

  // Calls `then` once the socket is ready, unless it has been closed by then.
  void Await(Socket::wait_type what, void (Connection::*then)()) {
    socket_.async_wait(what, [self = shared_from_this(), then](const ErrorCode& /*error*/) {
      if (self->phase_ != Phase::kClosed) (*self.*then)();
    });
    Hold(reader_.held_bytes() + std::ssize(unsent_));
    all_.KeepWithinMemory();
  }
  void AwaitBytes() { Await(Socket::wait_read, &Connection::Receive); }

  void Advance() {
    RequestReader::Step step = reader_.Read();
    if (phase_ == Phase::kIdle && reader_.has_begun()) {
      Enter(Phase::kReading);
      reader_.request().start = since_;
    }
    if (step == RequestReader::Step::kHead) {
      if (const std::optional<HttpReply> refusal = all_.handler_.Screen(reader_.request())) {
        Reply(*refusal, reader_.keeps_alive() && !reader_.has_body_to_come());
        return;
      }
      step = reader_.Read();
      if (step == RequestReader::Step::kNeedsBytes && reader_.awaits_continue())
        SendIfRoom("HTTP/1.1 100 Continue\r\n\r\n");
    }
    if (step == RequestReader::Step::kNeedsBytes) {
      AwaitBytes();
    } else if (step == RequestReader::Step::kWhole) {
      HandOver();
    } else {
      Reply(reader_.refusal(), /*keeps_alive=*/false);
    }
  }

  void HandOver() {
    Enter(Phase::kHandling);
    Hold(0);
    std::string body = std::move(reader_.request().body);
    HttpRequest request = reader_.request();
    request.body = std::move(body);
    // A connection that is handled is never closed, so the list keeps it alive.
    all_.handler_.Handle(std::move(request),
                         [this, thread = socket_.get_executor()](HttpReply own) {
                           asio::post(thread, [this, reply = std::move(own)] {
                             shared_from_this()->Reply(reply, reader_.keeps_alive());
                           });
                         });
  }

  void Reply(const HttpReply& reply, bool keeps_alive) {
    Enter(Phase::kWriting);
    all_.handler_.Note(reader_.request(), reply.status);
    keeps_alive_ = keeps_alive && !all_.draining_;
    unsent_ = BytesOf(reply, reader_.request(), keeps_alive_);
    reader_.Restart();
    Send();
  }

  void Send() {
    ErrorCode error;
    unsent_.erase(0, socket_.write_some(asio::buffer(unsent_), error));
    if (error && error != asio::error::would_block) {
      Close();
      return;
    }
    if (!unsent_.empty()) {
      Await(Socket::wait_write, &Connection::Send);
      return;
    }
    unsent_.shrink_to_fit();
    if (keeps_alive_) {
      Enter(Phase::kIdle);
      // Not at once, or requests that are sent ahead and refused would fill the stack.
      if (reader_.has_begun()) {
        Await(Socket::wait_write, &Connection::Advance);
      } else {
        AwaitBytes();
      }
    } else {
      socket_.shutdown(Socket::shutdown_send, error);
      Enter(Phase::kLingering);
      AwaitBytes();
    }
  }

  // For a few bytes that the client can do without.
  void SendIfRoom(std::string_view bytes) {
    ErrorCode ignored;
    socket_.write_some(asio::buffer(bytes.data(), bytes.size()), ignored);
  }

  void Close() {
    ErrorCode ignored;
    socket_.close(ignored);
    Hold(0);
    all_.handler_.CountConnections(-1);
    Connections::List& from = list();
    phase_ = Phase::kClosed;
    // Whoever calls holds it too.
    from.erase(place_);
  }

  Connections& all_;
  Socket socket_;
  Connections::List::iterator place_;
  Phase phase_ = Phase::kIdle;
  Clock::time_point since_ = Clock::now();
  RequestReader reader_;
  std::string unsent_;
  bool keeps_alive_ = true;
  int64_t held_bytes_ = 0;
};

void Connections::Adopt(Socket socket) {
  const bool is_full = std::ssize(on_client_) + std::ssize(on_handler_) >= limits_.connections;
  const bool has_room = !is_full || !on_client_.empty();
  if (is_full && has_room) {
    std::shared_ptr(on_client_.front())
        ->Dismiss(ErrorReply(408, "there are too many connections, and this was the slowest"));
  }
  const auto connection = std::make_shared<Connection>(*this, std::move(socket));
  connection->Start();
  if (has_room) {
    connection->Receive();
  } else {
    connection->Dismiss(BusyReply("the server is overloaded, and every connection is in use"));
  }
}

void Connections::Sweep() {
  const Clock::time_point now = Clock::now();
  for (auto next = on_client_.begin(); next != on_client_.end();)
    std::shared_ptr(*next++)->CheckTime(now);
}

void Connections::KeepWithinMemory() {
  for (auto next = on_client_.begin();
       held_bytes_ > limits_.held_bytes && next != on_client_.end();) {
    if (const std::shared_ptr connection = *next++; connection->held_bytes() > 0)
      connection->Dismiss(
          ErrorReply(408, "too many bodies are on their way, and this was the slowest"));
  }
}

}  // namespace reel::internal
