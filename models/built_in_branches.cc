#include <algorithm>
#include <array>

#include "reel/core/random.h"
#include "reel/models/branch.h"
#include "reel/ops/attention/cached_attention.h"
#include "reel/ops/conv/static_conv.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"

namespace reel {
namespace {

constexpr double kSmallWeights = 0.02;

// A layer as SASRec starts it.
Linear PlainLinear(int64_t in, int64_t out, double deviation = kSmallWeights) {
  return Linear({.in = in, .out = out, .weight_deviation = deviation, .bias_bound = 0});
}

// With SASRec's code, a branch begins with an affine norm, whose result takes the place of x.
class CarriedNorm {
 public:
  static void DeclareKey(Keys keys, bool& carries) {
    keys.Choose("residual", carries, {{"input", false}, {"norm", true}},
                "What the branch adds to: its input, or as in SASRec's code that input after a "
                "LayerNorm with a scale and a shift.");
  }

  CarriedNorm(bool carries, int64_t dim) {
    if (carries) norm_.emplace(AffineLayerNormOptions{.dim = dim, .epsilon = 1e-8});
  }

  Jagged Residual(const Jagged& x) const { return norm_ ? (*norm_)(x) : x; }
  // What the branch's first layer takes.
  Lazy Normed(const Jagged& residual) const {
    return norm_ ? Lazy(residual) : LayerNorm(Lazy(residual));
  }

  void Declare(Members& members) {
    if (norm_) members.Add("norm", *norm_);
  }

 private:
  std::optional<AffineLayerNorm> norm_;
};

// A branch that begins with a convolution of LN(x).
template <typename Conv>
class ConvolvingBranch : public Branch {
 public:
  explicit ConvolvingBranch(Conv conv) : conv_(std::move(conv)) {}

  Jagged Forward(const Jagged& x) const final { return Finish(x, conv_(LayerNorm(Lazy(x)))); }

  Jagged ForwardOn(const Jagged& x, const Events& events) const final {
    if (!events.targets.defined()) return Branch::ForwardOn(x, events);
    return Finish(x, conv_.WithTargets(LayerNorm(x), events.targets));
  }
  bool TakesCandidates() const final { return true; }

  std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const final {
    return BranchCache{conv_.NewCache(slots, dtype)};
  }

  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const final {
    const ConvCache past = {cache[0], places.slots, places.provisional, places.restart};
    const Jagged normed = LayerNorm(x);
    return Finish(
        x, places.single_rows ? x.With(conv_.Step(normed.values(), past)) : conv_(normed, past));
  }

 private:
  virtual Jagged Finish(const Jagged& x, const Jagged& mixed) const = 0;
  virtual void DeclareLayers(Members& /*members*/) {}

  void Declare(Members& members) final {
    members.Add("mix", conv_);
    DeclareLayers(members);
  }

  Conv conv_;
};

template <typename Conv>
class ConvBranch final : public ConvolvingBranch<Conv> {
 public:
  static Footprint FootprintOf(const ModelConfig& config, DType precision) {
    const auto width = static_cast<double>(config.conv_width);
    if (config.static_conv) return {.squares = 1, .kept = 4 + width, .passing = width};
    // Fused with their generator, neither the kernels nor their gradients are stored.
    const bool fused =
        precision == DType::kBF16 && config.dim % 32 == 0 && config.dim <= 512 && width <= 4;
    const double kernels = fused ? 0 : width;
    return {.squares = 1.25 + width / 4, .kept = 4.5 + kernels, .passing = kernels};
  }

  explicit ConvBranch(const ModelConfig& config)
      : ConvolvingBranch<Conv>(Conv({.dim = config.dim, .width = config.conv_width})),
        dropout_(config.dropout),
        project_({.in = config.dim, .out = config.dim}) {}

 private:
  Jagged Finish(const Jagged& x, const Jagged& mixed) const override {
    return x + project_(dropout_(Silu(Lazy(mixed))));
  }

  void DeclareLayers(Members& members) override { members.Add("project", project_); }

  Dropout dropout_;
  Linear project_;
};

// With no projection, the vectors of recent items reach the scores as they are. So they point to
// similar items without that being learnt, which a sparse log has too few events for.
class FilterBranch final : public ConvolvingBranch<StaticConv> {
 public:
  static Footprint FootprintOf(const ModelConfig& config, DType /*precision*/) {
    const auto width = static_cast<double>(config.conv_width);
    return {.kept = 2 + width, .passing = width};
  }

  explicit FilterBranch(const ModelConfig& config)
      : ConvolvingBranch(
            StaticConv({.dim = config.dim, .width = config.conv_width, .starts_as_mean = true})),
        dropout_(config.dropout) {}

 private:
  Jagged Finish(const Jagged& x, const Jagged& mixed) const override {
    return x + dropout_(Lazy(mixed));
  }

  Dropout dropout_;
};

// A branch around causal attention, with the config's relative bias.
class AttendingBranch : public Branch {
 public:
  explicit AttendingBranch(const ModelConfig& config, double weight_dropout = 0)
      : options_({config.attention.value_or(AttentionKind::kHstu), config.heads, config.max_len,
                  weight_dropout}),
        dim_(config.dim),
        anchor_(config.time_anchor) {
    if (config.bias == RelativeBias::kNone) return;
    by_distance_ = RandomNormal({std::min(config.max_len, kMaxBiasDistances)}, kSmallWeights);
    if (config.bias == RelativeBias::kTime && anchor_)
      by_time_ = RandomNormal({kBiasTimeBuckets}, kSmallWeights);
  }

  Jagged Forward(const Jagged& x) const final { return ForwardAt(x, {}); }

  Jagged ForwardAt(const Jagged& x, const EventTimes& times) const final {
    const auto [beside, v, q, k] = Project(x);
    return Finish(x, beside,
                  CausalAttention(q, k, v, options_, BiasAt(times.events, times.requests)));
  }

  Jagged ForwardOn(const Jagged& x, const Events& events) const final {
    if (!events.targets.defined()) return Branch::ForwardOn(x, events);
    const auto [beside, v, q, k] = Project(x);
    const AttentionBias bias = BiasAt(events.times, events.requests);
    return Finish(x, beside, AttentionWithTargets(q, k, v, options_, bias, events.targets));
  }
  bool TakesCandidates() const final { return true; }

  // Keys and values, and then their times if the bias reads those.
  std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const final {
    BranchCache cache = {Tensor::Empty({slots, options_.max_len, 2 * dim_}, dtype)};
    if (by_time_.defined()) cache.push_back(Tensor::Empty({slots, options_.max_len}, DType::kI64));
    return cache;
  }

  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const final {
    const auto [beside, v, q, k] = Project(x);
    const AttentionCache past = {.values = cache[0],
                                 .slots = places.slots,
                                 .starts = places.starts,
                                 .provisional = places.provisional,
                                 .times = by_time_.defined() ? cache[1] : Tensor(),
                                 .restart = places.restart};
    const AttentionBias bias = BiasAt(places.events.times, places.events.requests);
    return Finish(x, beside, CachedAttention(q, k, v, options_, past, bias));
  }

  // A query reads its own time or the next, which a step has, and the cache has those of its keys.
  bool ContinuesWithTimes() const final { return true; }

 private:
  // What Finish needs beside the attention, and then v, q and k.
  virtual std::array<Jagged, 4> Project(const Jagged& x) const = 0;
  virtual Jagged Finish(const Jagged& x, const Jagged& beside, const Jagged& attended) const = 0;
  virtual void DeclareLayers(Members& members) = 0;

  AttentionBias BiasAt(const Tensor& times, const Tensor& requests) const {
    return {.by_distance = by_distance_,
            .by_time = by_time_,
            .times = times,
            .requests = anchor_ == TimeAnchor::kRequest ? requests : Tensor()};
  }

  void Declare(Members& members) final {
    members.Add("by_distance", by_distance_);
    members.Add("by_time", by_time_);
    DeclareLayers(members);
  }

  AttentionOptions options_;
  int64_t dim_;
  std::optional<TimeAnchor> anchor_;
  Tensor by_distance_;
  Tensor by_time_;
};

// Attention whose output is normalised and then gated, as in HSTU.
class AttentionBranch final : public AttendingBranch {
 public:
  static Footprint FootprintOf(const ModelConfig& config, DType precision) {
    // Fused, the norm and the gate keep nothing of their own.
    const bool fused = precision == DType::kBF16 && config.dim % 8 == 0;
    return {.squares = 5, .kept = fused ? 12.0 : 13.0, .passing = 4};
  }

  explicit AttentionBranch(const ModelConfig& config)
      : AttendingBranch(config),
        uvqk_({.in = config.dim,
               .out = 4 * config.dim,
               .bias = false,
               .weight_deviation = kSmallWeights}),
        dropout_(config.dropout),
        project_({.in = config.dim,
                  .out = config.dim,
                  .weight_deviation = config.attention_init > 0
                                          ? std::optional(config.attention_init)
                                          : std::nullopt}) {}

 private:
  std::array<Jagged, 4> Project(const Jagged& x) const override {
    return Jagged(Silu(uvqk_(LayerNorm(Lazy(x))))).Split<4>();
  }

  Jagged Finish(const Jagged& x, const Jagged& gate, const Jagged& attended) const override {
    return x + project_(dropout_(gate * LayerNorm(Lazy(attended))));
  }

  void DeclareLayers(Members& members) override {
    members.Add("uvqk", uvqk_);
    members.Add("project", project_);
  }

  Linear uvqk_;
  Dropout dropout_;
  Linear project_;
};

// A Transformer's attention, as in SASRec.
class PlainAttentionBranch final : public AttendingBranch {
 public:
  static Footprint FootprintOf(const ModelConfig& /*config*/, DType /*precision*/) {
    return {.squares = 4, .kept = 6, .passing = 3};
  }

  struct Config {
    bool carries_norm = false;
    bool raw_keys = false;
    bool drops_weights = false;
    double init = kSmallWeights;

    void Declare(Keys keys) {
      CarriedNorm::DeclareKey(keys, carries_norm);
      keys.Choose("keys", raw_keys, {{"norm", false}, {"input", true}},
                  "Whether keys and values are taken from the input after its norm, or before.");
      Keys steps = keys.Affecting(Affects::kSteps);
      steps.Choose("dropout", drops_weights, {{"output", false}, {"weights", true}},
                   "What `model.dropout` applies to.");
      steps.Add("init", init, {0, 100}, "The deviation of the initial weights for q, k and v.");
    }
  };

  PlainAttentionBranch(const ModelConfig& model, const Config& config)
      : AttendingBranch(model, config.drops_weights ? model.dropout : 0),
        norm_(config.carries_norm, model.dim),
        raw_keys_(config.raw_keys),
        vqk_(PlainLinear(model.dim, 3 * model.dim, config.init)),
        project_(PlainLinear(model.dim, model.dim)),
        dropout_(config.drops_weights ? 0 : model.dropout) {}

 private:
  std::array<Jagged, 4> Project(const Jagged& x) const override {
    const Jagged residual = norm_.Residual(x);
    if (!raw_keys_) {
      const auto [v, q, k] = Jagged(vqk_(norm_.Normed(residual))).Split<3>();
      return {residual, v, q, k};
    }
    const auto third = [&, dim = x.values().cols()](int64_t part, Lazy rows) -> Jagged {
      return ApplyLinear(std::move(rows), vqk_.weight().Rows(part * dim, (part + 1) * dim),
                         vqk_.bias().Rows(part * dim, (part + 1) * dim));
    };
    return {residual, third(0, Lazy(x)), third(1, norm_.Normed(residual)), third(2, Lazy(x))};
  }

  Jagged Finish(const Jagged& /*x*/, const Jagged& residual,
                const Jagged& attended) const override {
    return residual + dropout_(project_(Lazy(attended)));
  }

  void DeclareLayers(Members& members) override {
    norm_.Declare(members);
    members.Add("vqk", vqk_);
    members.Add("project", project_);
  }

  CarriedNorm norm_;
  bool raw_keys_;
  Linear vqk_;
  Linear project_;
  Dropout dropout_;
};

class FeedForwardBranch final : public RowwiseBranch {
 public:
  static Footprint FootprintOf(const ModelConfig& config, DType /*precision*/) {
    const auto ffn = static_cast<double>(config.ffn);
    return {.squares = 3 * ffn, .kept = 2 + 3 * ffn, .passing = 2 * ffn};
  }

  explicit FeedForwardBranch(const ModelConfig& config)
      : expand_({.in = config.dim, .out = 2 * config.ffn * config.dim}),
        dropout_(config.dropout),
        project_({.in = config.ffn * config.dim, .out = config.dim}) {}

  Jagged Forward(const Jagged& x) const override {
    return x + project_(dropout_(SwiGlu(expand_(LayerNorm(Lazy(x))))));
  }
  bool TakesCandidates() const override { return true; }

 private:
  void Declare(Members& members) override {
    members.Add("expand", expand_);
    members.Add("project", project_);
  }

  Linear expand_;
  Dropout dropout_;
  Linear project_;
};

class PlainFeedForwardBranch final : public RowwiseBranch {
 public:
  static Footprint FootprintOf(const ModelConfig& config, DType /*precision*/) {
    const auto ffn = static_cast<double>(config.ffn);
    return {.squares = 2 * ffn, .kept = 2 + 2 * ffn, .passing = ffn};
  }

  struct Config {
    bool carries_norm = false;

    void Declare(Keys keys) { CarriedNorm::DeclareKey(std::move(keys), carries_norm); }
  };

  PlainFeedForwardBranch(const ModelConfig& model, const Config& config)
      : norm_(config.carries_norm, model.dim),
        first_(PlainLinear(model.dim, model.ffn * model.dim)),
        second_(PlainLinear(model.ffn * model.dim, model.dim)),
        dropout_(model.dropout) {}

  Jagged Forward(const Jagged& x) const override {
    const Jagged residual = norm_.Residual(x);
    const Jagged hidden = first_(norm_.Normed(residual));
    return residual + dropout_(second_(dropout_(Lazy(Relu(hidden)))));
  }
  bool TakesCandidates() const override { return true; }

 private:
  void Declare(Members& members) override {
    norm_.Declare(members);
    members.Add("first", first_);
    members.Add("second", second_);
  }

  CarriedNorm norm_;
  Linear first_;
  Linear second_;
  Dropout dropout_;
};

BranchFactory ConvFactory() {
  BranchFactory factory = [](const ModelConfig& config) -> std::unique_ptr<Branch> {
    if (config.static_conv) return std::make_unique<ConvBranch<StaticConv>>(config);
    return std::make_unique<ConvBranch<DynamicConv>>(config);
  };
  factory.footprint = ConvBranch<DynamicConv>::FootprintOf;
  return factory;
}

}  // namespace

BranchFactories BuiltInBranches() {
  return {{"conv", ConvFactory()},
          {"attention", BranchOf<AttentionBranch>()},
          {"ffn", BranchOf<FeedForwardBranch>()},
          {"filter", BranchOf<FilterBranch>()},
          {"plain_attention", BranchOf<PlainAttentionBranch>()},
          {"plain_ffn", BranchOf<PlainFeedForwardBranch>()}};
}

}  // namespace reel
