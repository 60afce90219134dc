#include "reel/data/batcher.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <ranges>

#include <absl/container/flat_hash_map.h>

#include "reel/core/error.h"
#include "reel/core/internal/math.h"
#include "reel/data/event_packer.h"

namespace reel {

using internal::CeilDiv;

// Numbers items in the order in which they first come up, or if it has room for none leaves them.
class Batcher::Renumbering {
 public:
  explicit Renumbering(int64_t most) : active_(most > 0), places_(most) {}

  // The result lasts until the next call.
  std::span<const int32_t> operator()(std::span<const int32_t> items) {
    if (!active_) return items;
    latest_.resize(items.size());
    std::ranges::transform(items, latest_.begin(), [&](int32_t item) {
      if (item < 0) return item;
      const auto [entry, is_new] = places_.try_emplace(item, static_cast<int32_t>(items_.size()));
      if (is_new) items_.push_back(item);
      return entry->second;
    });
    return latest_;
  }

  const std::vector<int32_t>& items() const { return items_; }

 private:
  bool active_;
  absl::flat_hash_map<int32_t, int32_t> places_;
  std::vector<int32_t> items_;
  std::vector<int32_t> latest_;
};

BatchLoad BatchLoad::operator+(const BatchLoad& more) const {
  return {rows + more.rows,       sequences + more.sequences, members + more.members,
          entries + more.entries, named + more.named,         candidates + more.candidates};
}

bool BatchLoad::FitsIn(const BatchLoad& room) const {
  return rows <= room.rows && sequences <= room.sequences && members <= room.members &&
         entries <= room.entries && named <= room.named && candidates <= room.candidates;
}

int64_t TokensIn(std::span<const Crop> crops) {
  return std::accumulate(crops.begin(), crops.end(), int64_t{0},
                         [](int64_t sum, const Crop& crop) { return sum + crop.length; });
}

int64_t TokensIn(std::span<const BatchPlan> batches) {
  return std::accumulate(batches.begin(), batches.end(), int64_t{0},
                         [](int64_t sum, const BatchPlan& plan) { return sum + TokensIn(plan); });
}

Batcher::Batcher(const Split& split, const BatcherOptions& options)
    : split_(split),
      options_(options),
      list_options_{split.pace(), options.window, options.repeats, split.weights()},
      ages_(split, options.half_life) {
  Require(options.max_len > 0 && options.batch_tokens >= options.max_len && options.window > 0,
          "Batcher", "cannot pack crops of ", options.max_len, " into ", options.batch_tokens,
          " tokens with a window of ", options.window);
  if (split.pace().visits || options.repeats) index_.emplace(split, list_options_, options.max_len);
  Random any(0);  // the crops' number and lengths are the same in every draw
  const std::vector<Crop> crops = DrawCrops(any);
  for (const Crop& crop : crops) epoch_load_ = epoch_load_ + LoadOf(crop);
  if (crops.empty()) return;
  if (options.recency > 0 || !ages_.uniform() || !split.weights().uniform()) {
    double total = 0;
    for (std::vector<float> weights; const Crop& crop : crops) {
      AppendWeights(crop, weights);
      total = std::accumulate(weights.begin(), weights.end(), total);
      weights.clear();
    }
    mean_weight_ = total / static_cast<double>(epoch_load_.rows);
  }
  // Twice the usual number of crops, and some, so that it is nearly always the rows that run out.
  constexpr int64_t kExtraSequences = 16;
  room_.rows = std::min(options.batch_tokens, epoch_load_.rows);
  const int64_t usual = CeilDiv(room_.rows * epoch_load_.sequences, epoch_load_.rows);
  room_.sequences = std::min(room_.rows, 2 * usual + kExtraSequences);
  if (index_) MakeRoomForLists();
  // A batch can fill only a multiple of this, which with long histories is max_len.
  int64_t unit = 0;
  for (const Crop& crop : crops) unit = std::gcd(unit, crop.length);
  room_.rows -= room_.rows % unit;
  if (has_labels()) MakeRoomForCandidates(crops);
  if (options.negatives == 0) return;
  // Each crop has one more event than rows, and only one of full length is continued beyond that.
  const int64_t named =
      index_ ? room_.named
             : room_.rows + room_.sequences + room_.rows / options.max_len * (options.window - 1);
  most_listed_ =
      std::min<int64_t>(named + room_.candidates + options.negatives, split.log().items().size());
}

int64_t Batcher::StepsOf(int32_t user) const {
  return index_ ? index_->steps(user) : split_.Training(user).size();
}

int64_t Batcher::PlaceOf(int32_t user, int64_t step) const {
  return index_ ? index_->PlaceOf(user, step) : step;
}

BatchLoad Batcher::LoadOf(const Crop& crop) const {
  if (!index_) return {.rows = crop.length, .sequences = 1, .candidates = MostCandidatesOf(crop)};
  const int64_t end = crop.first + crop.length;
  const int64_t members = PlaceOf(crop.user, end) - PlaceOf(crop.user, crop.first);
  return {.rows = crop.length,
          .sequences = 1,
          .members = members,
          .entries = index_->Entries(crop.user, crop.first, end),
          .named = members + index_->Entries(crop.user, end - 1, end),
          .candidates = MostCandidatesOf(crop)};
}

void Batcher::MakeRoomForLists() {
  constexpr std::array kSizes = {&BatchLoad::members, &BatchLoad::entries, &BatchLoad::named,
                                 &BatchLoad::candidates};
  const double share =
      1.5 * static_cast<double>(room_.rows) / static_cast<double>(epoch_load_.rows);
  for (const auto size : kSizes)
    room_.*size = std::llround(share * static_cast<double>(epoch_load_.*size));
  for (int32_t user = 0; user < split_.log().users().size(); ++user) {
    const int64_t length = std::min(StepsOf(user) - 1, options_.max_len);
    for (int64_t first = 0; length > 0 && first + length < StepsOf(user); ++first) {
      const BatchLoad load = LoadOf({user, first, length});
      for (const auto size : kSizes) room_.*size = std::max(room_.*size, load.*size);
    }
  }
}

std::vector<Crop> Batcher::DrawCrops(Random& random) const {
  const int64_t max_len = options_.max_len;
  std::vector<Crop> crops;
  for (int32_t user = 0; user < split_.log().users().size(); ++user) {
    const int64_t inputs = StepsOf(user) - 1;
    const int64_t slack = std::max<int64_t>(inputs - max_len, 0);
    if (options_.latest_only) {
      if (inputs > 0) crops.push_back({user, slack, std::min(inputs, max_len)});
      continue;
    }
    for (int64_t count = CeilDiv(inputs, max_len); count > 0; --count) {
      // Drawn from half a crop beyond either end, or the first and last events would seldom be
      // seen.
      const int64_t first = random.Below(slack + max_len + 1) - CeilDiv(max_len, 2);
      crops.push_back({user, std::clamp<int64_t>(first, 0, slack), std::min(inputs, max_len)});
    }
  }
  return crops;
}

void Batcher::AppendWeights(const Crop& crop, std::vector<float>& weights) const {
  weights.insert(weights.end(), crop.length, 1);
  const std::span own = std::span(weights).last(crop.length);
  if (options_.recency > 0) {
    const int64_t last_age = StepsOf(crop.user) - 1 - (crop.first + crop.length);
    const double decay = std::exp(-1 / options_.recency);
    double surplus = std::exp(-static_cast<double>(last_age) / options_.recency);
    for (float& weight : own | std::views::reverse) {
      weight += static_cast<float>(surplus);
      surplus *= decay;
    }
  }
  const TargetWeights& by_type = split_.weights();
  if (ages_.uniform() && by_type.uniform()) return;
  const History history = split_.log().history(crop.user);
  for (int64_t row = 0; row < crop.length; ++row) {
    const int64_t next = PlaceOf(crop.user, crop.first + row + 1);
    if (!ages_.uniform()) own[row] *= ages_.WeightAt(history.times[next]);
    if (!by_type.uniform())
      own[row] *= by_type.Most(history, next, PlaceOf(crop.user, crop.first + row + 2));
  }
}

std::vector<BatchPlan> Batcher::PlanEpoch(Random random) const {
  std::vector<Crop> crops = DrawCrops(random);
  random.Shuffle(std::span(crops));
  std::vector<BatchPlan> batches;
  BatchLoad load;
  for (const Crop& crop : crops) {
    load = load + LoadOf(crop);
    if (batches.empty() || !load.FitsIn(room_)) {
      batches.emplace_back();
      load = LoadOf(crop);
    }
    batches.back().push_back(crop);
  }
  return batches;
}

Jagged Batcher::PackFuture(std::span<const Crop> crops, Renumbering& numbers) const {
  std::vector<int32_t> future;
  std::vector<int64_t> lengths;
  for (const Crop& crop : crops) {
    const std::span items = split_.Training(crop.user).items.subspan(crop.first);
    lengths.push_back(std::min(crop.length + options_.window, std::ssize(items)) - 1);
    const std::span numbered = numbers(items.first(1 + lengths.back()));
    future.insert(future.end(), numbered.begin() + 1, numbered.end());
    if (split_.weights().uniform()) continue;
    const History history = split_.log().history(crop.user);
    for (int64_t event = crop.first; int32_t& item : std::span(future).last(lengths.back())) {
      if (split_.weights().Of(history, ++event) == 0) item = -1;
    }
  }
  const Capacity room = {room_.rows + room_.sequences * (options_.window - 1), room_.sequences};
  return {PaddedTensor(std::move(future), room.rows, -1),
          Segments::FromLengths(lengths, room, Device::Cpu())};
}

RowItems Batcher::PackLists(std::span<const Crop> crops, std::span<const float> weights,
                            Renumbering& numbers) const {
  ListPacker lists(list_options_, room_.entries);
  for (const Crop& crop : crops) {
    lists.Add(split_.Training(crop.user), PlaceOf(crop.user, crop.first),
              weights.first(crop.length));
    weights = weights.subspan(crop.length);
  }
  if (options_.negatives > 0) std::ranges::copy(numbers(lists.ids()), lists.ids().begin());
  return std::move(lists).Pack({room_.entries, room_.rows});
}

int64_t Batcher::MostCandidatesOf(const Crop& crop) const {
  if (!has_labels()) return 0;
  const CandidateOptions& options = options_.candidates;
  const int64_t end = std::min(crop.first + crop.length + options.reach, StepsOf(crop.user));
  const int64_t events = PlaceOf(crop.user, end) - PlaceOf(crop.user, crop.first);
  return options.at_ends && !split_.pace().visits ? std::min(events, options.reach) : events;
}

void Batcher::MakeRoomForCandidates(std::span<const Crop> epoch) {
  const bool at_ends = options_.candidates.at_ends;
  // Spare candidates cost as much as any, and without visits their number hardly varies.
  if (!split_.pace().visits) {
    const double share = static_cast<double>(room_.rows) / static_cast<double>(epoch_load_.rows);
    const double margin = at_ends ? 1.25 : 1.02;
    room_.candidates = std::max<int64_t>(
        std::llround(margin * share * static_cast<double>(epoch_load_.candidates)),
        options_.candidates.reach + (at_ends ? 0 : options_.max_len));
  }
  constexpr size_t kSample = 10'000;
  double weights = 0;
  double rows = 0;
  for (size_t i = 0; i < epoch.size(); i += epoch.size() / kSample + 1) {
    ForEachCandidate(CutShort(epoch[i], 0), 0,
                     [&](const History&, int64_t, int64_t, double weight) { weights += weight; });
    rows += static_cast<double>(epoch[i].length);
  }
  if (weights > 0) label_weight_ = weights / rows;
}

Crop Batcher::CutShort(Crop crop, uint64_t key) const {
  // A later crop ends at a random place as it is.
  if (has_labels() && options_.candidates.at_ends && crop.first == 0)
    crop.length = Random(RandomBits(key, crop.user)).Below(crop.length + 1);
  return crop;
}

template <typename Visit>
void Batcher::ForEachCandidate(const Crop& crop, uint64_t key, const Visit& visit) const {
  const CandidateOptions& options = options_.candidates;
  const History history = split_.log().history(crop.user);
  const int64_t steps = StepsOf(crop.user);
  const int64_t end = crop.first + crop.length;
  Random random(RandomBits(RandomBits(key, crop.user), crop.first));
  for (int64_t step = options.at_ends ? end : crop.first;
       step < std::min(end + options.reach, steps); ++step) {
    const int64_t first = PlaceOf(crop.user, step);
    const auto age = static_cast<double>(steps - 1 - step);
    double weight = options_.recency > 0 ? 1 + std::exp(-age / options_.recency) : 1;
    if (!ages_.uniform()) weight *= ages_.WeightAt(history.times[first]);
    for (int64_t event = first; event < PlaceOf(crop.user, step + 1); ++event) {
      const int64_t shown =
          options.at_ends ? end : step - random.Below(std::min(options.reach, step + 1));
      if (shown >= crop.first && shown <= end) visit(history, event, shown - crop.first, weight);
    }
  }
}

Labelled Batcher::PackLabels(std::span<const Crop> crops, const Events& events, uint64_t key,
                             int64_t tokens, Renumbering& numbers) const {
  const CandidateOptions& options = options_.candidates;
  const int64_t count = options.labels.size();
  const double share = 1 / (static_cast<double>(tokens) * label_weight_);
  SlatePacker slate(options.knows_request);
  std::vector<float> labels;
  std::vector<float> weights;
  for (const Crop& crop : crops) {
    ForEachCandidate(crop, key,
                     [&](const History& history, int64_t event, int64_t after, double weight) {
                       slate.Add(numbers(history.items.subspan(event, 1)).front(), after);
                       weights.push_back(static_cast<float>(weight * share));
                       for (int64_t label = 0; label < count; ++label)
                         labels.push_back(options.labels.Has(history, event, label) ? 1 : 0);
                     });
    slate.EndSequence();
  }
  const int64_t room = room_.candidates;
  return {.slate = std::move(slate).Pack(events, options.at_ends, room),
          .labels = PaddedTensor(std::move(labels), room * count, 0.0F).Reshape({room, count}),
          .weights = PaddedTensor(std::move(weights), room, 0.0F).Reshape({room, 1})};
}

Batch Batcher::Pack(std::span<const Crop> whole, const StepShare& step) const {
  std::vector<Crop> crops;
  std::vector<float> weights;
  for (const Crop& crop : whole) {
    Require(crop.first >= 0 && crop.length > 0 && crop.first + crop.length < StepsOf(crop.user),
            "Batcher", "a crop of ", crop.length, " from event ", crop.first, " does not fit ",
            StepsOf(crop.user), " training events");
    AppendWeights(crops.emplace_back(CutShort(crop, step.key)), weights);
  }
  const int64_t tokens = std::max({step.tokens, std::ssize(weights), int64_t{1}});
  const float share = 1 / static_cast<float>(static_cast<double>(tokens) * mean_weight_);
  for (float& weight : weights) weight *= share;

  Batch batch;
  Renumbering numbers(most_listed_);
  if (index_) {
    batch.lists = PackLists(crops, weights, numbers);
  } else {
    batch.future = PackFuture(crops, numbers);
  }
  EventPacker inputs(true, split_.pace(), &options_.features);
  for (const Crop& crop : crops) {
    const int64_t begin = PlaceOf(crop.user, crop.first);
    const int64_t events = PlaceOf(crop.user, crop.first + crop.length) - begin;
    // With the event after them, whose time is that of the request.
    History history = split_.log().history(crop.user).Slice(begin, events + 1);
    history.items = numbers(history.items);
    inputs.Add(history, 0, events);
  }
  batch.events = std::move(inputs).Pack(capacity(), room_.members);
  if (has_labels()) batch.labelled = PackLabels(crops, batch.events, step.key, tokens, numbers);
  const double own = static_cast<double>(weights.size()) / static_cast<double>(tokens);
  batch.share = Tensor::Full({}, own, DType::kF32, Device::Cpu());
  batch.row_weights = PaddedTensor(std::move(weights), room_.rows, 0.0F);
  if (options_.negatives == 0) return batch;

  const std::span negatives = numbers(step.negatives.items);
  Require(std::ssize(negatives) <= options_.negatives &&
              negatives.size() == step.negatives.log_q.size() &&
              std::ssize(numbers.items()) <= most_listed_,
          "Batcher", negatives.size(), " negatives and ", numbers.items().size(),
          " items in all do not fit a batch");
  batch.listed = PaddedTensor(numbers.items(), most_listed_, -1);
  batch.negatives =
      PaddedTensor<int32_t>({negatives.begin(), negatives.end()}, options_.negatives, -1);
  batch.log_q = PaddedTensor(step.negatives.log_q, options_.negatives, 0.0F);
  return batch;
}

}  // namespace reel
