#include "reel/server/metrics.h"

#include <array>
#include <vector>

#include <prometheus/text_serializer.h>

namespace reel::internal {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;
using Bounds = prometheus::Histogram::BucketBoundaries;

constexpr std::array kSecondsBounds = {0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                       0.05,    0.1,    0.25,  0.5,    1.0,   2.5,  10.0};

// One whose value is read when it is asked for. A counter's name ends in "_total".
MetricFamily Reading(const std::string& name, int64_t value, const std::string& help) {
  prometheus::ClientMetric metric;
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
  return {name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge, {metric}};
}

}  // namespace

ServerMetrics::ServerMetrics()
    : replies_(prometheus::BuildCounter()
                   .Name("reel_requests_total")
                   .Help("Replies, by path and status.")
                   .Register(registry_)),
      seconds_(prometheus::BuildHistogram()
                   .Name("reel_request_seconds")
                   .Help("The time from a request's first byte to its reply.")
                   .Register(registry_)),
      batches_(prometheus::BuildHistogram()
                   .Name("reel_batch_requests")
                   .Help("How many requests were answered together.")
                   .Register(registry_)
                   .Add({}, Bounds{1, 2, 4, 8, 16, 32, 64, 128, 256})),
      connections_(prometheus::BuildGauge()
                       .Name("reel_connections")
                       .Help("Open connections.")
                       .Register(registry_)
                       .Add({})) {}

void ServerMetrics::NoteReply(std::string_view path, int status, double seconds) {
  prometheus::Labels labels = {{"path", std::string(path)}};
  seconds_.Add(labels, Bounds(kSecondsBounds.begin(), kSecondsBounds.end())).Observe(seconds);
  labels.emplace("status", std::to_string(status));
  replies_.Add(labels).Increment();
}

std::string ServerMetrics::Describe(const LiveRun& run, int64_t waiting) const {
  const LiveHealth health = run.health();
  const UserStreamCounts counts = run.users()->counts();
  std::vector<MetricFamily> all = registry_.Collect();
  all.insert(
      all.end(),
      {Reading("reel_waiting_requests", waiting, "Requests that wait for their turn."),
       Reading("reel_models_total", health.models, "Models that have been served."),
       Reading("reel_failed_loads_total", health.failed_loads, "Model files that did not load."),
       Reading("reel_model_loaded_timestamp_seconds", health.loaded_at,
               "When the present model was loaded."),
       Reading("reel_model_error", health.model_file.ok() ? 0 : 1,
               "1 if the model file as it is now is not being served."),
       Reading("reel_journal_error", health.journal.ok() ? 0 : 1,
               "1 if the journal could not be written last time."),
       Reading("reel_posting_users", counts.users, "Users whose posted events are in memory."),
       Reading("reel_event_bytes", counts.event_bytes, "The memory of those events."),
       Reading("reel_forgotten_users_total", counts.forgotten_users,
               "Users whose posted events have left memory to make room."),
       Reading("reel_slots", counts.slots, "How many users can have caches."),
       Reading("reel_cached_users", counts.cached_users, "How many have.")});
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace reel::internal
