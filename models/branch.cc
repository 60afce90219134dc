#include "reel/models/branch.h"

#include <array>

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/ops/attention/cached_attention.h"
#include "reel/ops/conv/conv.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"

namespace reel {
namespace {

class ConvBranch final : public Branch {
 public:
  explicit ConvBranch(const ModelConfig& config)
      : conv_({.dim = config.dim, .width = config.conv_width}),
        dropout_(config.dropout),
        project_({.in = config.dim, .out = config.dim}) {}

  Jagged Forward(const Jagged& x) const override { return Finish(x, conv_(LayerNorm(x))); }

  std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const override {
    return BranchCache{conv_.NewCache(slots, dtype)};
  }

  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const override {
    const ConvCache past = {cache[0], places.slots, places.provisional, places.restart};
    const Jagged normed = LayerNorm(x);
    return Finish(
        x, places.single_rows ? x.With(conv_.Step(normed.values(), past)) : conv_(normed, past));
  }

 private:
  Jagged Finish(const Jagged& x, const Jagged& mixed) const {
    return x + project_(dropout_(Silu(Lazy(mixed))));
  }

  void Declare(Members& members) override {
    members.Add("mix", conv_);
    members.Add("project", project_);
  }

  DynamicConv conv_;
  Dropout dropout_;
  Linear project_;
};

// Attention whose output is normalised and then gated, as in HSTU.
class AttentionBranch final : public Branch {
 public:
  explicit AttentionBranch(const ModelConfig& config)
      : options_({config.attention.value_or(AttentionKind::kHstu), config.heads, config.max_len}),
        uvqk_({.in = config.dim, .out = 4 * config.dim, .bias = false, .weight_deviation = 0.02}),
        dropout_(config.dropout),
        project_({.in = config.dim, .out = config.dim}) {}

  Jagged Forward(const Jagged& x) const override {
    const auto [u, v, q, k] = Project(x);
    return Finish(x, u, CausalAttention(q, k, v, options_));
  }

  std::optional<BranchCache> NewCache(int64_t slots, DType dtype) const override {
    return BranchCache{Tensor::Empty({slots, options_.max_len, 2 * uvqk_.weight().cols()}, dtype)};
  }

  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const override {
    const auto [u, v, q, k] = Project(x);
    const AttentionCache past = {cache[0], places.slots, places.starts, places.provisional};
    return Finish(x, u, CachedAttention(q, k, v, options_, past));
  }

 private:
  std::array<Jagged, 4> Project(const Jagged& x) const {
    return Jagged(Silu(uvqk_(LayerNorm(Lazy(x))))).Split<4>();
  }

  Jagged Finish(const Jagged& x, const Jagged& gate, const Jagged& attended) const {
    return x + project_(dropout_(gate * LayerNorm(Lazy(attended))));
  }

  void Declare(Members& members) override {
    members.Add("uvqk", uvqk_);
    members.Add("project", project_);
  }

  AttentionOptions options_;
  Linear uvqk_;
  Dropout dropout_;
  Linear project_;
};

class FeedForwardBranch final : public RowwiseBranch {
 public:
  explicit FeedForwardBranch(const ModelConfig& config)
      : expand_({.in = config.dim, .out = 2 * config.ffn * config.dim}),
        dropout_(config.dropout),
        project_({.in = config.ffn * config.dim, .out = config.dim}) {}

  Jagged Forward(const Jagged& x) const override {
    return x + project_(dropout_(SwiGlu(expand_(LayerNorm(Lazy(x))))));
  }

 private:
  void Declare(Members& members) override {
    members.Add("expand", expand_);
    members.Add("project", project_);
  }

  Linear expand_;
  Dropout dropout_;
  Linear project_;
};

template <typename B>
std::unique_ptr<Branch> Make(const ModelConfig& config) {
  return std::make_unique<B>(config);
}

}  // namespace

std::optional<BranchCache> Branch::NewCache(int64_t /*slots*/, DType /*dtype*/) const {
  return std::nullopt;
}

Jagged Branch::Continue(const Jagged& /*x*/, const BranchCache& /*cache*/,
                        const StreamPlaces& /*places*/) const {
  Fail("Branch", "one that overrides NewCache must override Continue too");
}

BranchFactories BuiltInBranches() {
  return {{"conv", Make<ConvBranch>},
          {"attention", Make<AttentionBranch>},
          {"ffn", Make<FeedForwardBranch>}};
}

std::string NamesOf(const BranchFactories& factories) {
  std::string names;
  for (const auto& [name, factory] : factories) names += (names.empty() ? "" : ", ") + name;
  return names;
}

absl::Status CheckBranches(const ModelConfig& config, const BranchFactories& factories) {
  for (const std::string& name : config.BranchNames()) {
    if (factories.contains(name)) continue;
    return internal::BadInput("model.branches: no branch is named ", internal::Quoted(name),
                              "; there are ", NamesOf(factories));
  }
  return absl::OkStatus();
}

}  // namespace reel
