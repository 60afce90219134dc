#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "reel/core/part_keys.h"
#include "reel/data/labels.h"
#include "reel/data/visits.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/position/position.h"

namespace reel {

// What attention's relative bias depends on. kTime is on distance too.
enum class RelativeBias : uint8_t { kNone, kPosition, kTime };

// Where the candidates of a ranking head are in training.
enum class RankLayout : uint8_t { kInterleaved, kLast };

// The `rank` section of a config.
struct RankConfig {
  LabelConditions labels;
  RankLayout layout = RankLayout::kInterleaved;
  double weight = 3;
  int64_t reach = 0;

  void Declare(Keys section);

  std::vector<std::string> LabelNames() const;
  // Whether the model's positions and gaps count back from the end of a history.
  bool counts_back() const { return !labels.empty() && layout == RankLayout::kLast; }
};

// The `model` section of a config. Declare, in config.cc, says what each field means.
struct ModelConfig {
  int64_t dim = 128;
  int64_t blocks = 3;
  int64_t heads = 2;
  int64_t max_len = 200;
  std::optional<AttentionKind> attention = AttentionKind::kHstu;
  int64_t conv_width = 4;
  int64_t ffn = 2;
  double dropout = 0.3;
  double cosine = 0.07;
  std::optional<TimeAnchor> time_anchor = TimeAnchor::kPrevious;
  std::vector<std::string> branches;
  RelativeBias bias = RelativeBias::kNone;
  bool static_conv = false;
  bool embeds_time = true;
  bool final_norm = true;
  double input_dropout_ratio = 0.75;
  // A model has the term only if this says true, not auto.
  Toggle repeats = Toggle::kAuto;
  double prior = 0;
  // Whether its rows are visits. A run's config and a model file set it through data.visits.
  bool visits = false;
  double position_init = 0.02;
  double attention_init = 0;
  double id_events = 15;
  double new_item_scale = 1;
  // The keys that branches declare for themselves, as `model.BRANCH.KEY`.
  PartKeys parts;
  // A run's config and a model file have it as a section of its own.
  RankConfig rank;

  void Declare(Keys section);

  Pace pace() const { return {visits}; }
  bool has_repeats() const { return repeats == Toggle::kOn; }

  // `branches`, or if that is empty whichever of conv, attention and ffn are switched on.
  std::vector<std::string> BranchNames() const;
};

// The `loss` section.
struct LossConfig {
  // The term that the other keys here describe.
  static constexpr const char* kNextItem = "next_item";

  double top_weight = 0.5;
  int64_t top_window = 16;
  bool top_shares_head = true;
  Toggle exclude_seen = Toggle::kAuto;
  double smoothing = 0;
  std::vector<std::string> terms = {kNextItem};
  // The keys that terms declare for themselves, as `loss.TERM.KEY`. A RunConfig declares them.
  PartKeys parts;

  void Declare(Keys keys);

  bool has_next_item() const;
  // How many events ahead the loss looks.
  int64_t window() const { return top_weight > 0 && has_next_item() ? top_window : 1; }
};

}  // namespace reel
