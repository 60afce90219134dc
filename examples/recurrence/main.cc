// The `reel` program, with a branch and a loss of its own.
#include "reel/cli/main.h"

#include "recurrence.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/reduce/reduce.h"

namespace {

// Cross-entropy that counts an event less, the better it is predicted already.
class FocalLoss : public reel::LossTerm {
 public:
  struct Config {
    double power = 1;

    void Declare(reel::Keys keys) { keys.Add("power", power, {0, 8}, "0 is cross-entropy."); }
  };

  FocalLoss(const reel::ModelConfig& /*model*/, const Config& config) : power_(config.power) {}

  reel::Tensor operator()(const reel::Prediction& p) const override {
    const reel::Tensor logits = p.score_scale * MatMul(p.queries, Transpose(p.vectors));
    const reel::Tensor log_p =
        GatherColumns(LogSoftmax(logits.To(SumType(logits.dtype()))), p.next_items);
    return -log_p * Exp(power_ * Ln(1.0001 - Exp(log_p)));
  }

 private:
  void Declare(reel::Members& /*members*/) override {}

  double power_;
};

}  // namespace

int main(int argc, char** argv) {
  return reel::Main(argc, argv,
                    {.branches = {{"recurrence", reel::BranchOf<Recurrence>()}},
                     .losses = {{"focal", reel::LossOf<FocalLoss>()}}});
}
