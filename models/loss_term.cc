#include "reel/models/loss_term.h"

#include "reel/core/error.h"
#include "reel/core/internal/status.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/lists/lists.h"
#include "reel/ops/reduce/reduce.h"

namespace reel {
namespace {

// Cross-entropy among the next item and negatives that each row draws for itself, as in HSTU.
class PerEventSoftmax final : public LossTerm {
 public:
  struct Config {
    int64_t negatives = 128;

    void Declare(Keys keys) {
      keys.Add("negatives", negatives, {1, 1 << 16},
               "How many items each event draws, uniformly, to rank its target against. The term "
               "`per_event` needs `loss.softmax=full`.");
    }
  };

  PerEventSoftmax(const ModelConfig& /*model*/, const Config& config) : config_(config) {}

  Tensor operator()(const Prediction& prediction) const override {
    const int64_t rows = prediction.queries.rows();
    const Tensor ids =
        DrawIds({rows, 1 + config_.negatives}, prediction.vectors.rows(), prediction.next_items);
    ids.Columns(0, 1).CopyFrom(prediction.next_items.Reshape({rows, 1}));
    const Tensor logits =
        prediction.score_scale * ScoreEach(prediction.queries, prediction.vectors, ids);
    return -LogSoftmax(logits).Columns(0, 1);
  }

 private:
  void Declare(Members& /*members*/) override {}

  Config config_;
};

}  // namespace

LossFactories BuiltInLosses() { return {{"per_event", LossOf<PerEventSoftmax>()}}; }

absl::Status CheckLosses(const LossConfig& config, const LossFactories& factories) {
  Require(!factories.contains(LossConfig::kNextItem), "LossFactories",
          "a term of your own needs another name than ", LossConfig::kNextItem);
  for (const std::string& name : config.terms) {
    if (name == LossConfig::kNextItem || factories.contains(name)) continue;
    return internal::BadInput("loss.terms: no term is named ", internal::Quoted(name),
                              "; there are ", LossConfig::kNextItem, ", ", NamesOf(factories));
  }
  return absl::OkStatus();
}

absl::Status SettleLosses(LossConfig& config, const LossFactories& factories) {
  REEL_RETURN_IF_ERROR(CheckLosses(config, factories));
  return SettleKeys("loss", factories, config.terms, config.parts);
}

}  // namespace reel
