#include "reel/models/config.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "reel/ops/conv/conv.h"

namespace reel {

void RankConfig::Declare(Keys section) {
  section.Add(
      "labels", labels,
      "What a ranking head predicts of a candidate: a condition on the log's columns for each "
      "name, as in `{liked: rating >= 4}`. Without any, the model has no such head.");
  section.Affecting(Affects::kShape)
      .Choose("layout", layout,
              {{"interleaved", RankLayout::kInterleaved}, {"last", RankLayout::kLast}},
              "`interleaved` trains on every event as a candidate. `last` puts a few candidates at "
              "the end of each crop, and counts positions and times back from there.");
  section.Add("weight", weight, {0, 1000},
              "The weight of the labels' loss beside the next item's.");
  section.Add(
      "reach", reach, {0, 1024},
      "In training, a candidate is one of so many events or visits after the history that it "
      "sees. 0 goes by `data.split`.");
  const auto is_name = [](const auto& label) {
    constexpr std::array kColumns = {"user", "item", "rank", "score", "title"};
    const std::string& name = label.first;
    return !name.empty() && name.front() != '-' && std::ranges::count(kColumns, name) == 0 &&
           name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_-") == std::string::npos;
  };
  section.Check(
      "labels", [=, this] { return std::ranges::all_of(labels, is_name); },
      "a label's name takes only a to z, digits, _ and -, and cannot be user, item, rank, "
      "score or title");
  section.Check(
      "labels", [this] { return labels.size() <= kMostLabels; }, "there can be at most 64");
}

std::vector<std::string> RankConfig::LabelNames() const {
  const auto names = std::views::keys(labels);
  return {names.begin(), names.end()};
}

void ModelConfig::Declare(Keys section) {
  Keys keys = section.Affecting(Affects::kShape);
  Keys steps = section.Affecting(Affects::kSteps);
  keys.Add("dim", dim, {1, 16384}, "The width of item vectors and of the residual stream.");
  keys.Add("blocks", blocks, {0, 256}, "How many blocks are stacked.");
  keys.Add("heads", heads, {1, 1024},
           "The number of attention heads. `dim / heads` must be a whole number up to 256.");
  keys.Add("max_len", max_len, {1, 1 << 20},
           "How many of a user's latest events or visits the model sees.");
  keys.Choose("attention", attention,
              {{"hstu", AttentionKind::kHstu},
               {"softmax", AttentionKind::kSoftmax},
               {"none", std::nullopt}},
              "How the attention branch weighs earlier events.");
  keys.Choose("bias", bias,
              {{"none", RelativeBias::kNone},
               {"position", RelativeBias::kPosition},
               {"time", RelativeBias::kTime}},
              "Adds a learned term to attention scores: `position` for how many events apart two "
              "events are, and `time` also for the time between them.");
  keys.Section("conv").Add("width", conv_width, {0, kMaxConvWidth},
                           "Events that a convolution spans; 0 leaves the `conv` branch out.");
  keys.Section("conv").Choose(
      "kernels", static_conv, {{"dynamic", false}, {"static", true}},
      "Whether the `conv` branch computes a kernel for each event, or learns one for all.");
  keys.Add("ffn", ffn, {0, 64},
           "A feed-forward branch's width in multiples of `dim`; 0 leaves it out.");
  steps.Add("dropout", dropout, {0, 0.99}, "The rate of dropout in each branch.");
  steps.Add("input_dropout_ratio", input_dropout_ratio, {0, 1},
            "The rate of dropout on the embeddings, as a share of `dropout`.");
  keys.Add("final_norm", final_norm,
           "Ends the model with a LayerNorm that has a scale and a shift.");
  steps.Add("cosine", cosine, {0, 100},
            "The temperature of cosine scores; 0 scores by dot product.");
  keys.Add("repeats", repeats,
           "Adds a learned term to the score of each item that the user has had, from how often "
           "and how lately. `auto` does unless `data.exclude_seen` leaves those items out.");
  keys.Add("prior", prior, {0, 10},
           "Adds this times the log of each item's popularity to its score, so that a small log "
           "need not teach that. It needs cosine scores.");
  keys.Section("time").Choose(
      "anchor", time_anchor,
      {{"previous", TimeAnchor::kPrevious},
       {"request", TimeAnchor::kRequest},
       {"none", std::nullopt}},
      "`previous` gives the model the time since the user's previous event. `request` gives it the "
      "time until the next, so it is told when its target happens. A log without times gets "
      "`none`.");
  keys.Section("time").Add("embedding", embeds_time,
                           "Adds that time to the input. Without this, only `bias` reads times.");
  steps.Add("position_init", position_init, {0, 100},
            "The deviation of the initial vectors of positions and times.");
  steps.Add("attention_init", attention_init, {0, 100},
            "The deviation of the initial weights of the last layer in `attention`; 0 draws them "
            "as any other layer's.");
  steps.Add("id_events", id_events, {0.01, 1e9},
            "With features of items: how many training events an item needs for the row of its id "
            "to count half. A rarer item leans on its features, and a commoner one on that row.");
  steps.Add("new_item_scale", new_item_scale, {0, 10},
            "Multiplies the vectors that new items are scored by. At 1.05 they are recommended "
            "more often, and at 0.95 less.");
  keys.Add("branches", branches,
           "A block's residual branches, in order, from `conv`, `filter`, `attention`, "
           "`plain_attention`, `ffn` and `plain_ffn`. If empty: those of `conv`, `attention` and "
           "`ffn` that are on.");

  const auto uses = [this](const char* branch, const char* its_like) {
    return std::ranges::any_of(
        BranchNames(), [&](const std::string& name) { return name == branch || name == its_like; });
  };
  const auto attends = [=] { return uses("attention", "plain_attention"); };
  keys.Check("heads", [=, this] { return !attends() || dim % heads == 0; },
             "it must divide model.dim", {"dim"});
  keys.Check("heads", [=, this] { return !attends() || dim / heads <= kMaxHeadDim; },
             "model.dim / model.heads must be at most 256", {"dim"});
  keys.Check("prior", [this] { return prior == 0 || (cosine > 0 && dim > 1); },
             "it needs model.cosine above 0 and model.dim above 1", {"cosine", "dim"});
  keys.Check(
      "branches",
      [=, this] {
        return (conv_width > 0 || !uses("conv", "filter")) && (attention || !attends()) &&
               (ffn > 0 || !uses("ffn", "plain_ffn"));
      },
      "one of them is switched off by its own key");
  parts.Declare(keys);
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
  top.Add("window", top_window, {1, 4096},
          "How many coming events or visits the token-order loss ranks.");
  top.Choose("head", top_shares_head, {{"own", false}, {"shared", true}},
             "`shared` trains the token-order loss on the next-item scores; `own` gives it a "
             "separate linear layer.");
  keys.Add("exclude_seen", exclude_seen,
           "Leaves a crop's earlier items out of the training softmax. `auto` follows "
           "`data.exclude_seen`.");
  keys.Add("smoothing", smoothing, {0, 0.99},
           "Label smoothing: the share of the next item's weight that is spread over all items.");
  keys.Add("terms", terms,
           "What is summed and minimised: `next_item`, which the keys above describe, `per_event`, "
           "and any terms of your program's own.");
  keys.Check(
      "terms",
      [this] {
        return !terms.empty() && std::set(terms.begin(), terms.end()).size() == terms.size();
      },
      "it must name at least one, and none twice");
}

bool LossConfig::has_next_item() const { return std::ranges::count(terms, kNextItem) > 0; }

}  // namespace reel
