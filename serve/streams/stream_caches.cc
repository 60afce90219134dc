#include "reel/serve/streams/stream_caches.h"

#include <algorithm>
#include <array>
#include <utility>

#include "reel/core/context.h"
#include "reel/data/event_packer.h"
#include "reel/models/scorer.h"
#include "reel/ops/embedding/embedding.h"

namespace reel::internal {
namespace {

// A larger visit takes its step without a graph.
constexpr int64_t kItemsOfReplayedVisit = 64;

}  // namespace

StreamCaches::StreamCaches(const Recommender& model, std::vector<BranchCache> caches, int64_t slots,
                           bool graph)
    : model_(model),
      pace_(model.config().pace()),
      holds_back_last_(pace_.visits || model.config().time_anchor == TimeAnchor::kRequest),
      caches_(std::move(caches)),
      queries_(Tensor::Zeros({slots, model.config().dim}, Context::Current().precision())) {
  // Now, because a host that waits for the whole device would spoil a capture in mid-service.
  if (!graph || !CurrentDevice().is_cuda()) return;
  Capture(committed_step_, false);
  if (holds_back_last_) Capture(provisional_step_, true);
}

void StreamCaches::Capture(Replay& replay, bool provisional) {
  constexpr int32_t kItem = 0;
  const Stretch any = {.window = {.items = {&kItem, 1}}, .end = 1};
  replay.pass = Pack(std::array{&any}, provisional);
  replay.pass.places.restart = false;
  replay.inputs.emplace(*replay.pass.Tensors());
  // Eagerly first, so that whatever the libraries set up lazily is not captured.
  Compute(replay.pass);
  replay.graph.emplace([this, &replay] { Compute(replay.pass); });
}

Tensor StreamCaches::QueriesAfter(std::span<const int64_t> slots,
                                  std::span<const History> windows) const {
  std::vector<Stretch> last_events;
  for (size_t i = 0; holds_back_last_ && i < slots.size(); ++i) {
    const History& window = windows[i];
    if (window.size() > 0)
      last_events.push_back({slots[i], window, Cacheable(window), window.size()});
  }
  Encode(last_events, true);
  if (slots.size() == 1) return queries_.Rows(slots[0], slots[0] + 1);
  return GatherRows(queries_, Tensor::Of(std::vector<int32_t>(slots.begin(), slots.end())));
}

std::vector<float> StreamCaches::Predict(int64_t slot, const History& window,
                                         std::span<const int32_t> candidates) const {
  const Device cpu = Device::Cpu();
  const std::vector<float> user_leans = model_.head().UserLeans({&window, 1});
  std::vector<float> chances;
  while (!candidates.empty()) {
    const int64_t count = std::min(std::ssize(candidates), MostBatchRows());
    EventPacker packer = model_.NewPacker(count);
    for (const int32_t& item : candidates.first(count))
      packer.Add({.items = {&item, 1}, .times = window.times.last(1), .user = window.user}, 0, 1);
    candidates = candidates.subspan(count);
    StreamPlaces places = {.slots = Indices::Of(std::vector(count, slot), cpu),
                           .starts = Indices::Of(std::vector(count, window.size()), cpu),
                           .provisional = true,
                           .single_rows = true,
                           .events = std::move(packer).Pack()};
    Tensor leans = Tensor::Of(user_leans, cpu);
    MoveToCurrentDevice(Handles().Add(places.events, places.slots, places.starts, leans));
    const Tensor own =
        model_.head().Chances(model_.LogitsAfter(caches_, places),
                              CopyRows(model_.items().leans(), places.events.items), leans);
    std::ranges::copy(own.ToVector<float>(), std::back_inserter(chances));
  }
  return chances;
}

void StreamCaches::Encode(std::span<const Stretch> stretches, bool provisional) const {
  const int64_t most_rows = MostBatchRows();
  for (const bool restart : {true, false}) {
    std::vector<const Stretch*> batch;
    int64_t rows = 0;
    for (const Stretch& stretch : stretches) {
      if ((stretch.begin == 0) != restart) continue;
      batch.push_back(&stretch);
      rows += stretch.end - stretch.begin;
      if (rows < most_rows) continue;
      Run(Pack(std::exchange(batch, {}), provisional));
      rows = 0;
    }
    if (!batch.empty()) Run(Pack(batch, provisional));
  }
}

StreamCaches::Pass StreamCaches::Pack(std::span<const Stretch* const> stretches,
                                      bool provisional) const {
  constexpr size_t kAhead = 16;
  EventPacker packer = model_.NewPacker(stretches.size());
  std::vector<int64_t> slots(stretches.size());
  std::vector<int64_t> starts(stretches.size());
  for (size_t i = 0; i < stretches.size(); ++i) {
    const Stretch& coming = *stretches[std::min(i + kAhead, stretches.size() - 1)];
    __builtin_prefetch(&coming.window.items[coming.begin]);
    const auto& [slot, window, begin, end] = *stretches[i];
    packer.Add(window, begin, end);
    slots[i] = slot;
    starts[i] = pace_.visits ? pace_.Count(window.Slice(0, begin)) : begin;
  }
  const Device cpu = Device::Cpu();
  const bool single_rows = packer.rows() == std::ssize(stretches);
  return {.places = {.slots = Indices::Of(slots, cpu),
                     .starts = Indices::Of(starts, cpu),
                     .restart = starts[0] == 0,
                     .provisional = provisional,
                     .single_rows = single_rows,
                     .events = std::move(packer).Pack(std::nullopt, kItemsOfReplayedVisit)},
          .rows = Tensor::Of(std::vector<int32_t>(slots.begin(), slots.end()), cpu)};
}

void StreamCaches::Run(Pass pass) const {
  const Replay& replay = pass.places.provisional ? provisional_step_ : committed_step_;
  const Events& events = pass.places.events;
  if (replay.inputs && replay.graph && events.items.rows() == 1 && !pass.places.restart &&
      (!pace_.visits || events.visits.values().rows() == kItemsOfReplayedVisit)) {
    replay.inputs->Load(*pass.Tensors());
    replay.graph->Replay();
    return;
  }
  MoveToCurrentDevice(pass.Tensors());
  Compute(pass);
}

void StreamCaches::Compute(const Pass& pass) const {
  const Jagged states = model_.Continue(caches_, pass.places);
  if (holds_back_last_ && !pass.places.provisional) return;
  SetRows(queries_, pass.rows,
          model_.Queries(pass.places.single_rows ? states.values() : LastRows(states)));
}

}  // namespace reel::internal
