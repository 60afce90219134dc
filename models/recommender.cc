#include "reel/models/recommender.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include <absl/strings/str_cat.h>

#include "reel/autograd/recompute.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/data/event_packer.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/lists/lists.h"

namespace reel {
namespace {

// Three buckets to each factor of e, from one second on.
constexpr TimeBuckets kTimeBuckets = {
    .function = BucketFunction::kLn, .increment = 1, .scale = 3, .delta = 1};

bool MissesEventsInSteps(const Branch& branch, const Events& one, int64_t dim) {
  const Jagged row(Tensor::Zeros({1, dim}, Context::Current().precision()), one.segments);
  return !branch.ContinuesWithTimes() && branch.ReadsEvents(row, one);
}

// The terms that the branch adds are further results, so that their gradients pass too.
Jagged Recomputed(const Branch& branch, const Jagged& x, const Events& events) {
  const auto names = std::make_shared<std::vector<std::string>>();
  const std::vector<Tensor> results = Recompute([&branch, x, events, names] {
    const AddedLosses added;
    std::vector<Tensor> values = {branch.ForwardOn(x, events).values()};
    names->clear();
    for (const auto& [name, value] : added.terms()) {
      names->push_back(name);
      values.push_back(value);
    }
    return values;
  });
  for (size_t i = 0; i < names->size(); ++i) AddLoss((*names)[i], [&] { return results[i + 1]; });
  return x.With(results.front());
}

Jagged Through(const Branch& branch, const Jagged& x, const Events& events, bool recomputes) {
  return recomputes ? Recomputed(branch, x, events) : branch.ForwardOn(x, events);
}

}  // namespace

Recommender::Recommender(const ModelConfig& config, int64_t items, const BranchFactories& factories,
                         FeatureSpaces spaces)
    : config_(config),
      spaces_(std::move(spaces)),
      items_(config, items, spaces_.items),
      positions_(MakePositions(config)),
      dropout_(config.dropout * config.input_dropout_ratio) {
  Require(config.time_anchor != TimeAnchor::kLast, "Recommender",
          "the anchor kLast would show each row the events that it must predict");
  if (config.final_norm) norm_.emplace(AffineLayerNormOptions{.dim = config.dim});
  const absl::Status known = SettleBranches(config_, factories);
  Require(known.ok(), "Recommender", known.message());
  for (int64_t block = 0; block < config.blocks; ++block) {
    std::map<std::string, int> uses;
    for (const std::string& name : config.BranchNames()) {
      const int use = ++uses[name];
      const BranchFactory& factory = factories.at(name);
      branches_.push_back(
          {absl::StrCat("blocks.", block, ".", name, use > 1 ? absl::StrCat("_", use) : ""),
           factory.make(config_, config_.parts.Of(name, factory.keys))});
    }
  }
  if (config.has_repeats()) repeats_.emplace(config.dim);
  // From zero, so that a value which training seldom meets adds next to nothing.
  events_ = FeatureEncoder(spaces_.events, config.dim, /*deviation=*/0);
  users_ = FeatureEncoder(spaces_.users, config.dim, /*deviation=*/0);
  if (!config.rank.labels.empty()) head_.emplace(config, spaces_.events.kinds());
}

Jagged Recommender::Encode(const Events& events, const ItemEncoder& items, bool recomputes) const {
  const Events shown = Shown(events);
  Jagged x = dropout_(Embed(shown, items));
  for (const auto& [name, branch] : branches_) x = Through(*branch, x, shown, recomputes);
  return Finish(x);
}

Recommender::Ranked Recommender::Rank(const Events& events, const Slate& slate,
                                      const ItemEncoder& items, bool recomputes) const {
  const Events shown = Shown(events);
  const Events merged = Shown(slate.merged);
  const auto merge = [&](const Tensor& of_events, const Tensor& of_candidates) {
    return Jagged(MoveRows(Concat({of_events, of_candidates}, 0), slate.sources, slate.places),
                  merged.segments);
  };
  const Tensor inputs = Embed(shown, items).values();
  Jagged x = dropout_(merge(inputs, EmbedCandidates(slate.items, events.users, items)));
  for (const auto& [name, branch] : branches_) {
    if (branch->TakesCandidates()) {
      x = Through(*branch, x, merged, recomputes);
      continue;
    }
    const Jagged before(GatherRows(x.values(), merged.targets.history), shown.segments);
    const Tensor gain = (Through(*branch, before, shown, recomputes) - before).values();
    x = x + merge(gain, GatherRows(gain, slate.previous));
  }
  const Tensor apart = MoveRows(Finish(x).values(), slate.places, slate.sources);
  const Tensor states = apart.Rows(0, shown.segments.rows());
  return {.states = {states, shown.segments},
          .logits = head()(apart.Rows(states.rows(), apart.rows()))};
}

Tensor Recommender::LogitsAfter(const std::vector<BranchCache>& caches, StreamPlaces places) const {
  places.events.starts = places.starts;
  places.events = Shown(std::move(places.events));
  const Events& rows = places.events;
  Jagged x(EmbedCandidates({rows.items, rows.segments}, rows.users, items_), rows.segments);
  for (size_t i = 0; i < caches.size(); ++i)
    x = branches_[i].branch->Continue(x, caches[i], places);
  return head()(Finish(x).values());
}

bool Recommender::AllTakeCandidates() const {
  return std::ranges::all_of(branches_,
                             [](const NamedBranch& one) { return one.branch->TakesCandidates(); });
}

const RankHead& Recommender::head() const {
  if (!head_) throw Error("Recommender: it has no labels");
  return *head_;
}

std::optional<std::vector<BranchCache>> Recommender::NewCaches(int64_t slots) const {
  if (config_.rank.counts_back()) return std::nullopt;
  const Events one = Shown(OneBlankEvent().To(CurrentDevice()));
  std::vector<BranchCache> caches;
  for (const auto& [name, branch] : branches_) {
    if (MissesEventsInSteps(*branch, one, config_.dim)) return std::nullopt;
    std::optional<BranchCache> cache = branch->NewCache(slots, Context::Current().precision());
    if (!cache) return std::nullopt;
    caches.push_back(*std::move(cache));
  }
  return caches;
}

Jagged Recommender::Continue(const std::vector<BranchCache>& caches, StreamPlaces places) const {
  Require(caches.size() == branches_.size(), "Recommender", "the caches are another model's");
  places.events.starts = places.starts;
  places.events = Shown(std::move(places.events));
  Jagged x = Embed(places.events, items_);
  for (size_t i = 0; i < caches.size(); ++i)
    x = branches_[i].branch->Continue(x, caches[i], places);
  return Finish(x);
}

Tensor Recommender::Queries(const Tensor& states) const {
  if (config_.prior > 0) return Standardized(states) + 1;
  return config_.cosine > 0 ? CosineNormalize(states) : states;
}

double Recommender::score_scale() const {
  if (config_.prior > 0) return 1 / (config_.cosine * static_cast<double>(config_.dim));
  return config_.cosine > 0 ? 1 / config_.cosine : 1;
}

Tensor Recommender::RepeatShifts(const Tensor& queries, const Jagged& ids, const Tensor& facts,
                                 const ItemEncoder& items) const {
  if (!repeats_) throw Error("Recommender: it has no term for repeats");
  const double length = config_.cosine > 0 ? std::sqrt(static_cast<double>(config_.dim)) : 1;
  return (*repeats_)(config_.prior > 0 ? queries - 1 : queries * length, ids.With(facts),
                     items.PriorsOf(ids.values()));
}

Recommender::Positions Recommender::MakePositions(const ModelConfig& config) {
  const bool counts_back = config.rank.counts_back();
  const std::optional<TimeAnchor> anchor = config.embeds_time ? config.time_anchor : std::nullopt;
  if (!anchor && !counts_back) {
    return PositionEmbedding(
        {.dim = config.dim, .positions = config.max_len, .deviation = config.position_init});
  }
  return TimestampPositionEmbedding(
      {.dim = config.dim,
       .positions = config.max_len,
       .anchor = counts_back ? TimeAnchor::kLast : *anchor,
       .time = kTimeBuckets,
       .deviation = config.position_init,
       .until_request = counts_back && anchor == TimeAnchor::kRequest});
}

Events Recommender::Shown(Events events) const {
  if (!uses_times()) events.times = events.before = events.requests = {};
  if (!events.starts.defined()) events.before = {};
  return events;
}

Jagged Recommender::Embed(const Events& events, const ItemEncoder& items) const {
  const Tensor inputs =
      events.visits.defined() ? items.Inputs(events.visits) : items.Inputs(events.items);
  const Jagged x(InContext(inputs, events), events.segments);
  if (const auto* timed = std::get_if<TimestampPositionEmbedding>(&positions_)) {
    if (uses_times() && config_.embeds_time) return (*timed)(x, TimesOf(events));
    return (*timed)(x, {.events = Tensor::Zeros({inputs.rows()}, DType::kI64)});
  }
  const auto& positions = std::get<PositionEmbedding>(positions_);
  return events.starts.defined() ? positions.From(events.starts, x) : positions(x);
}

Tensor Recommender::EmbedCandidates(const Jagged& candidates, const Features& users,
                                    const ItemEncoder& items) const {
  return InContext(items.Inputs(candidates.values()),
                   {.segments = candidates.segments(), .users = users});
}

Tensor Recommender::InContext(const Tensor& inputs, const Events& events) const {
  // A user's features are in every row of theirs, and at an item's scale they would overfit.
  constexpr double kUserScale = 0.2;
  const auto scaled = [&](const Tensor& vectors, double scale) {
    return Cast(vectors * (scale * std::sqrt(static_cast<double>(config_.dim))), inputs.dtype());
  };
  Tensor sum = inputs;
  if (!events_.empty() && events.details.defined()) sum = sum + scaled(events_(events.details), 1);
  if (!users_.empty() && events.users.defined())
    sum = sum + RepeatEach(scaled(users_(events.users), kUserScale), events.segments);
  return sum;
}

absl::Status Recommender::InheritFeatures(const FeatureSpaces& earlier, TensorMap& weights) const {
  REEL_RETURN_IF_ERROR(items_.features().Inherit("items.features", earlier.items, weights));
  REEL_RETURN_IF_ERROR(events_.Inherit("events", earlier.events, weights));
  return users_.Inherit("users", earlier.users, weights);
}

void Recommender::Declare(Members& members) {
  members.Add(ItemEncoder::kName, items_);
  std::visit([&](Module& positions) { members.Add("embedding", positions); }, positions_);
  for (const auto& [name, branch] : branches_) members.Add(name, *branch);
  if (norm_) members.Add("norm", *norm_);
  if (repeats_) members.Add("repeats", *repeats_);
  members.Add("events", events_);
  members.Add("users", users_);
  if (head_) members.Add(RankHead::kName, *head_);
}

}  // namespace reel
