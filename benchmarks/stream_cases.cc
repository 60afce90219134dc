#include "reel/benchmarks/stream_cases.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <functional>
#include <numeric>

#include <absl/strings/str_format.h>

#include "reel/benchmarks/timing.h"
#include "reel/core/error.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/models/recommender.h"
#include "reel/serve/streams.h"

namespace reel::bench {
namespace {

// Streams grow from the first length to the second while they are timed.
constexpr int64_t kShortest = 80;
constexpr int64_t kLongest = 120;
constexpr int64_t kUsualLength = (kShortest + kLongest) / 2;
constexpr int64_t kTop = 10;

template <typename T>
T Must(absl::StatusOr<T> result) {
  Require(result.ok(), "stream", result.status().message());
  return *std::move(result);
}

// By default with as many items as MovieLens 1M has.
StoredModel Untrained(const ModelConfig& config, int items = 3416) {
  std::vector<std::string> ids(items);
  for (int item = 0; item < items; ++item) ids[item] = std::to_string(item + 1);
  std::ranges::sort(ids);
  return {.config = config,
          .exclude_seen = true,
          .items = Vocabulary({ids.begin(), ids.end()}),
          .item_counts = std::vector<int64_t>(items, 1),
          .weights = Recommender(config, items).Weights()};
}

class Stopwatch {
 public:
  void Time(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    laps_.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
  }

  double Median() {
    std::ranges::sort(laps_);
    return laps_[laps_.size() / 2];
  }

 private:
  std::vector<double> laps_;
};

// The processor's quickest pass over some floats.
void ReadOnce(std::span<const float> values) {
  constexpr int64_t kRun = 64;
  constexpr int64_t kAhead = 1024;
  std::array<float, kRun> sums = {};
  internal::RunVectorized(
      [&](int64_t) {
        std::array<float, kRun> local = {};
        for (int64_t run = 0; run + kRun <= std::ssize(values); run += kRun) {
          internal::Prefetch(&values[std::min(run + kAhead, std::ssize(values) - kRun)], kRun);
          for (int64_t i = 0; i < kRun; ++i) local[i] += values[run + i];
        }
        sums = local;
      },
      0, 1);
  Require(std::reduce(sums.begin(), sums.end()) > 0, "stream", "nothing was read");
}

class StreamBench {
 public:
  StreamBench(Device device, const StoredModel& stored)
      : device_(device), model_(Must(Model::From(stored, {.device = device}))) {
    for (const auto& [name, weight] : stored.weights) weights_ += weight.size();
    if (!device.is_cuda()) return;
    Context context({.device = device});
    const ContextScope scope(context);
    bytes_per_microsecond_ = CopyRate();
  }

  // From an event, and from a whole history. The two alternate with the floor, so that all feel the
  // same neighbours. Users take turns, so that no cache holds one's keys until its next event.
  std::vector<StreamResult> ToTop() {
    constexpr int64_t kUsers = 32;
    StreamPool pool(model_, {.slots = kUsers});
    const std::vector<Stream> streams = Fill(pool);
    const std::vector<float> floats(device_.is_cuda() ? 0 : weights_, 1);
    Stopwatch event;
    Stopwatch whole;
    Stopwatch reading;
    for (int64_t length = kShortest; length < kLongest; ++length) {
      for (const Stream stream : streams) {
        event.Time([&, item = AnyItem()] {
          pool.Append(stream, item, length);
          pool.Recommend(stream, kTop);
        });
      }
      std::vector<std::string> history(length + 1);
      for (int64_t i = 0; i < kUsers / 4; ++i) {
        std::ranges::generate(history, [&] { return AnyItem(); });
        whole.Time([&] { model_.Recommend(history, kTop); });
      }
      for (int64_t i = 0; i < kUsers && !floats.empty(); ++i)
        reading.Time([&] { ReadOnce(floats); });
    }
    const double floor = floats.empty() ? OnGpu(weights_) : reading.Median();
    return {{"event_to_top10", event.Median(), floor}, {"history_to_top10", whole.Median(), floor}};
  }

  // From a whole history, with no list and with one item denied, by turns.
  std::vector<StreamResult> Deny() {
    std::array<Stopwatch, 2> watches;
    for (int lap = 0; lap < 400; ++lap) {
      Question question = {{.history = std::vector<std::string>(kUsualLength)}};
      std::ranges::generate(question.request.history, [&] { return AnyItem(); });
      if (lap % 2 == 1) question.lists.deny.emplace_back(AnyItem());
      watches[lap % 2].Time([&] { Must(model_.AnswerEach({&question, 1}).front()); });
    }
    return {{"top10", watches[0].Median()}, {"top10_denying_one", watches[1].Median()}};
  }

  // A batch has one event for each of `users`. The host waits after every so many batches.
  StreamResult Append(int64_t users, int64_t queued = 1) {
    StreamPool pool(model_, {.slots = users});
    std::vector<Stream> streams = Fill(pool);
    Stopwatch watch;
    for (int64_t length = kShortest; length < kLongest; length += queued) {
      std::vector<std::vector<StreamEvent>> batches(queued);
      for (std::vector<StreamEvent>& events : batches) {
        random_.Shuffle(std::span(streams));
        events.reserve(users);
        for (const Stream stream : streams) events.push_back({stream, AnyItem(), length});
      }
      watch.Time([&] {
        for (const std::vector<StreamEvent>& events : batches) pool.AppendEach(events);
        model_.Synchronize();
      });
    }
    const ModelConfig& config = model_.config();
    const int64_t cached = users * kUsualLength * config.blocks * 2 * config.dim;
    return {(queued > 1 ? "append_queued/B" : "append/B") + std::to_string(users),
            watch.Median() / static_cast<double>(queued), device_.is_cuda() ? OnGpu(cached) : 0,
            users};
  }

  // 1,000 candidates after 200 rated events, in raw ids: from the whole history, and from a stream.
  std::vector<StreamResult> ScoreOne() {
    constexpr int64_t kEvents = 200;
    constexpr int64_t kCandidates = 1000;
    StreamPool pool(model_, {.slots = 1});
    const Stream stream = Must(pool.Open());
    Stopwatch whole;
    Stopwatch cached;
    for (int lap = 0; lap < (device_.is_cuda() ? 200 : 10); ++lap) {
      Request request;
      pool.Reset(stream);
      for (int64_t event = 0; event < kEvents; ++event) {
        pool.Append(
            stream, request.history.emplace_back(AnyItem()), std::nullopt,
            request.details.emplace_back(Cells{{"rating", std::to_string(1 + random_.Below(5))}}));
      }
      std::vector<std::string> candidates(kCandidates);
      std::ranges::generate(candidates, [&] { return AnyItem(); });
      model_.Synchronize();
      whole.Time([&] { model_.Score(request, candidates); });
      cached.Time([&] { pool.Score({stream}, candidates); });
    }
    return {{"history_200_candidates_1000", whole.Median(), 0, kCandidates},
            {"stream_200_candidates_1000", cached.Median(), 0, kCandidates}};
  }

  // Requests whose histories fill the model's max_len, in item indices.
  StreamResult ScoreMany(int64_t requests, int64_t candidates) {
    const int64_t events = model_.config().max_len;
    std::vector<int32_t> items(requests * (events + candidates));
    std::vector<History> histories;
    std::vector<std::span<const int32_t>> lists;
    for (std::span rest = items; !rest.empty(); rest = rest.subspan(events + candidates)) {
      histories.push_back({rest.first(events)});
      lists.emplace_back(rest.subspan(events, candidates));
    }
    Stopwatch watch;
    for (int lap = 0; lap < 100; ++lap) {
      std::ranges::generate(items, [&] { return random_.Below(model_.items().size()); });
      watch.Time([&] { model_.ScoreEach(histories, lists); });
    }
    return {absl::StrFormat("B%d_history_%d_candidates_%d", requests, events, candidates),
            watch.Median(), 0, requests * candidates};
  }

 private:
  std::string_view AnyItem() {
    return model_.items()[static_cast<int32_t>(random_.Below(model_.items().size()))];
  }

  std::vector<Stream> Fill(StreamPool& pool) {
    std::vector<Stream> streams(pool.slots());
    std::vector<StreamEvent> events;
    for (Stream& stream : streams) {
      stream = Must(pool.Open());
      for (int64_t time = 0; time < kShortest; ++time) events.push_back({stream, AnyItem(), time});
    }
    pool.AppendEach(events);
    model_.Synchronize();
    return streams;
  }

  double OnGpu(int64_t values) const {
    return static_cast<double>(values * SizeOf(DType::kBF16)) / bytes_per_microsecond_;
  }

  Device device_;
  Model model_;
  int64_t weights_ = 0;
  double bytes_per_microsecond_ = 0;
  Random random_{1};
};

}  // namespace

std::vector<StreamResult> TimeStreams(Device device, const std::filesystem::path& model) {
  StreamBench bench(device, model.empty() ? Untrained({.time_anchor = std::nullopt})
                                          : Must(ReadModelFile(model)));
  std::vector<StreamResult> results = bench.ToTop();
  results.push_back(bench.Append(64));
  if (device.is_cuda()) {
    for (const int64_t users : {1024, 4096, 16384}) {
      results.push_back(bench.Append(users));
      results.push_back(bench.Append(users, 8));
    }
  }
  return results;
}

std::vector<StreamResult> TimeLists(Device device, const std::filesystem::path& model) {
  return StreamBench(device, model.empty() ? Untrained({.time_anchor = std::nullopt}, 1'000'000)
                                           : Must(ReadModelFile(model)))
      .Deny();
}

std::vector<StreamResult> TimeRanking(Device device, const std::filesystem::path& model) {
  const RankConfig rank = {.labels = {{"liked", "rating >= 4"}}};
  std::vector<StreamResult> results =
      StreamBench(device, model.empty() ? Untrained({.time_anchor = std::nullopt, .rank = rank})
                                        : Must(ReadModelFile(model)))
          .ScoreOne();
  if (!device.is_cuda()) return results;
  // The layers of MLPerf's DLRM-v3.
  const ModelConfig wide = {.dim = 512,
                            .blocks = 5,
                            .heads = 4,
                            .max_len = 1024,
                            .branches = {"attention"},
                            .rank = rank};
  results.push_back(StreamBench(device, Untrained(wide)).ScoreMany(32, 2048));
  return results;
}

}  // namespace reel::bench
