#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace reel::internal {

// All that the search can choose, in an order in which they can be set one by one.
inline std::vector<std::string> SearchableKeys() {
  return {"model.dim",        "model.blocks",     "model.heads",        "model.ffn",
          "model.conv.width", "model.branches",   "model.attention",    "model.dropout",
          "model.cosine",     "model.prior",      "train.batch_tokens", "model.max_len",
          "loss.top.window",  "loss.smoothing",   "loss.softmax",       "loss.negatives.count",
          "train.epochs",     "train.eval_every", "train.lr",           "train.weight_decay",
          "train.recency",    "train.half_life",  "model.id_events",    "rank.weight"};
}

// Takes from `open` the keys that `overrides` set, and those whose choice could make them void.
inline void CloseKeys(const std::vector<std::string>& overrides, std::vector<std::string>& open) {
  for (const std::string& assignment : overrides) {
    std::erase(open, assignment.substr(0, assignment.find('=')));
    if (assignment.starts_with("model.conv.kernels=")) std::erase(open, "model.branches");
    if (assignment.starts_with("loss.negatives.")) std::erase(open, "loss.softmax");
  }
}

}  // namespace reel::internal
