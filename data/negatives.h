#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "reel/core/config.h"
#include "reel/core/random.h"
#include "reel/data/batcher.h"

namespace reel {

// The `loss.negatives` section of a config. Declare, in negatives.cc, says what each field means.
struct NegativesConfig {
  static constexpr int64_t kUsualCount = 4096;

  int64_t count = 0;
  std::vector<std::string> from = {"uniform", "popularity"};

  void Declare(Keys keys);
};

// Draws the items against which a sampled softmax ranks a step's targets. Its cost does not depend
// on the catalogue.
class NegativeSampler {
 public:
  // The split's log must outlive this.
  NegativeSampler(const Split& split, const NegativesConfig& config);

  // Up to `count` items, for a step that consists of `batches`.
  Negatives Draw(std::span<const BatchPlan> batches, Random random) const;

 private:
  // An entry of Walker's alias table. Each is chosen equally often, and gives its own item with the
  // chance `keep`, and otherwise `alias`.
  struct Item {
    float keep = 1;
    int32_t alias = 0;
    // Of the training events.
    float share = 0;
  };

  static std::vector<Item> AliasTable(const std::vector<int64_t>& counts);
  void DrawTargets(std::span<const BatchPlan> batches, Random& random,
                   std::vector<int32_t>& items) const;

  Split split_;
  int64_t uniform_draws_ = 0;
  int64_t popular_draws_ = 0;
  int64_t batch_draws_ = 0;
  std::vector<Item> items_;
};

}  // namespace reel
