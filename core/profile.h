// Where time goes, op by op.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reel {

class Context;
class Profiler;

enum class Pass : uint8_t { kForward, kBackward };

// Names the work that this thread queues until the end of the scope. A Profiler counts the
// outermost names, and on a GPU each is an NVTX range too. An op opens one for its forward pass;
// the tape does so for the backward pass.
class TraceScope {
 public:
  explicit TraceScope(std::string_view name, Pass pass = Pass::kForward);
  ~TraceScope();
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;

 private:
  Context& context_;
  Profiler* profiler_;
};

// The means of one op over the runs that were measured.
struct OpTime {
  std::string name;
  // In one run, and in whichever pass has more.
  double calls = 0;
  double forward_seconds = 0;
  double backward_seconds = 0;

  double seconds() const { return forward_seconds + backward_seconds; }
};

// Times ops by the current device's own clock. An op's time lasts until the next op begins, so it
// includes the tape's work on its gradients.
//
//   Graph graph([&] { profiler.Run(step); });
//   graph.Replay();
//   profiler.Collect();
//
// Without a Graph, a GPU's times include its waiting for the host.
class Profiler {
 public:
  // Calls `work`, and reads the clock between its ops.
  void Run(const std::function<void()>& work);

  // Waits for the latest Run, or the latest replay of it, and counts its times.
  void Collect();

  int64_t runs() const { return runs_; }
  // Slowest first.
  std::vector<OpTime> Means() const;

 private:
  friend class TraceScope;

  struct Mark {
    std::string name;
    Pass pass;
    std::shared_ptr<void> moment;
  };

  void Begin(std::string_view name, Pass pass);

  std::vector<Mark> marks_;
  int open_scopes_ = 0;
  std::vector<OpTime> totals_;
  int64_t runs_ = 0;
};

}  // namespace reel
