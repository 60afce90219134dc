#include "reel/models/branch.h"

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/ops/attention/attention.h"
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

  Jagged Forward(const Jagged& x) const override {
    return x + project_(dropout_(Silu(Lazy(conv_(LayerNorm(x))))));
  }

 private:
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
    const Jagged projected = Silu(uvqk_(LayerNorm(Lazy(x))));
    const auto [u, v, q, k] = projected.Split<4>();
    const Jagged attended = CausalAttention(q, k, v, options_);
    return x + project_(dropout_(u * LayerNorm(Lazy(attended))));
  }

 private:
  void Declare(Members& members) override {
    members.Add("uvqk", uvqk_);
    members.Add("project", project_);
  }

  AttentionOptions options_;
  Linear uvqk_;
  Dropout dropout_;
  Linear project_;
};

class FeedForwardBranch final : public Branch {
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
