#include "reel/models/config.h"

#include <algorithm>

#include "reel/ops/conv/conv.h"

namespace reel {

void ModelConfig::Declare(Keys keys) {
  keys.Add("dim", dim, {1, 16384}, "The width of item vectors and of the residual stream.");
  keys.Add("blocks", blocks, {0, 256}, "How many blocks are stacked.");
  keys.Add("heads", heads, {1, 1024},
           "Attention heads. They divide `dim` into parts of at most 256.");
  keys.Add("max_len", max_len, {1, 1 << 20}, "How many of a user's latest events the model sees.");
  keys.Choose("attention", attention,
              {{"hstu", AttentionKind::kHstu},
               {"softmax", AttentionKind::kSoftmax},
               {"none", std::nullopt}},
              "How the attention branch weighs earlier events.");
  keys.Section("conv").Add("width", conv_width, {0, kMaxConvWidth},
                           "Events that the dynamic convolution spans; 0 leaves its branch out.");
  keys.Add("ffn", ffn, {0, 64},
           "The SwiGLU branch's width in multiples of `dim`; 0 leaves it out.");
  keys.Add("dropout", dropout, {0, 0.99}, "The rate of dropout on the input and in each branch.");
  keys.Add("cosine", cosine, {0, 100},
           "The temperature of cosine scores; 0 scores by dot product.");
  keys.Section("time").Choose(
      "anchor", time_anchor,
      {{"previous", TimeAnchor::kPrevious},
       {"request", TimeAnchor::kRequest},
       {"none", std::nullopt}},
      "`previous` embeds the time since the user's previous event. `request` embeds the time until "
      "the next, so the model is told when its target happens. A log without times gets `none`.");
  keys.Add("branches", branches,
           "A block's residual branches, in order. If empty: those of `conv`, `attention` and "
           "`ffn` that are on.");

  const auto uses = [this](const char* branch) {
    return std::ranges::count(BranchNames(), branch) > 0;
  };
  keys.Check("heads", [=, this] { return !uses("attention") || dim % heads == 0; },
             "it must divide model.dim", {"dim"});
  keys.Check("heads", [=, this] { return !uses("attention") || dim / heads <= kMaxHeadDim; },
             "model.dim / model.heads must be at most 256", {"dim"});
  keys.Check(
      "branches",
      [=, this] {
        return (conv_width > 0 || !uses("conv")) && (attention || !uses("attention")) &&
               (ffn > 0 || !uses("ffn"));
      },
      "one of them is switched off by its own key");
}

std::vector<std::string> ModelConfig::BranchNames() const {
  if (!branches.empty()) return branches;
  std::vector<std::string> names;
  if (conv_width > 0) names.emplace_back("conv");
  if (attention) names.emplace_back("attention");
  if (ffn > 0) names.emplace_back("ffn");
  return names;
}

void LossConfig::Declare(Keys keys) {
  Keys top = keys.Section("top");
  top.Add("weight", top_weight, {0, 1000},
          "The weight of the token-order loss beside next-item cross-entropy.");
  top.Add("window", top_window, {1, 4096}, "How many coming events the token-order loss ranks.");
  top.Choose(
      "head", top_shares_head, {{"own", false}, {"shared", true}},
      "Whether that loss scores through a projection of its own, or shares the next-item scores.");
  keys.Add("exclude_seen", exclude_seen,
           "Leaves a crop's earlier items out of the training softmax. `auto` follows "
           "`data.exclude_seen`.");
}

}  // namespace reel
