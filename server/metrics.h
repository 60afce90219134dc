#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "reel/recommend/live_run.h"

namespace reel::internal {

// What a server tells Prometheus. Any thread may call it.
class ServerMetrics {
 public:
  ServerMetrics();

  // `path` must be one of few.
  void NoteReply(std::string_view path, int status, double seconds);
  void NoteBatch(int64_t requests) { batches_.Observe(static_cast<double>(requests)); }
  void CountConnections(int change) { connections_.Increment(change); }

  // In the text format, with the present state of the run and of the queue.
  std::string Describe(const LiveRun& run, int64_t waiting) const;

 private:
  prometheus::Registry registry_;
  prometheus::Family<prometheus::Counter>& replies_;
  prometheus::Family<prometheus::Histogram>& seconds_;
  prometheus::Histogram& batches_;
  prometheus::Gauge& connections_;
};

}  // namespace reel::internal
