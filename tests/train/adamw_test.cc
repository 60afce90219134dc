#include "reel/train/adamw.h"

#include "reel/ops/elementwise/elementwise.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

class Toy : public Module {
 private:
  void Declare(Members& members) override {
    members.Add("vector", vector_);
    members.AddTable("table", table_);
    members.Add("matrix", matrix_);
  }

  Tensor vector_ = RandomNormal({15});
  Tensor table_ = RandomNormal({5, 3});
  Tensor matrix_ = RandomNormal({3, 5});
};

// The published update of one value, whose loss is its square times `pull`.
double PlainAdamW(double value, double pull, double decay, const std::vector<double>& rates) {
  double mean = 0;
  double square = 0;
  double step = 0;
  for (const double rate : rates) {
    const double gradient = 2 * value * pull;
    mean = 0.9 * mean + 0.1 * gradient;
    square = 0.98 * square + 0.02 * gradient * gradient;
    ++step;
    value -= rate * (decay * value + mean / (1 - std::pow(0.9, step)) /
                                         (std::sqrt(square / (1 - std::pow(0.98, step))) + 1e-8));
  }
  return value;
}

REEL_TEST_ON_EACH_DEVICE(AdamWTest);

TEST_P(AdamWTest, MatchesThePlainUpdateAndSparesVectorsTheDecay) {
  const std::vector<double> rates = {0.01, 0.1, 0.05, 0.2};
  Toy toy;
  const Tensor pulls = RandomNormal({15});
  TensorMap expected;
  for (const auto& [name, weight] : toy.Weights()) {
    const std::vector<double> start = weight.ToVector<double>();
    const double decay = name == "vector" ? 0 : 0.5;
    expected[name] = Tabulate(15, 1, [&](int64_t i, int64_t) {
                       return PlainAdamW(start[i], pulls.ToVector<double>()[i], decay, rates);
                     }).Reshape(weight.shape());
  }

  AdamW optimizer(toy, {.weight_decay = 0.5});
  for (const double rate : rates) {
    Tape tape;
    optimizer.Watch(tape);
    Tensor sum = Tensor::Zeros({15}, DType::kF32);
    for (const auto& [name, weight] : toy.Weights()) sum = sum + (weight * weight).Reshape({15});
    tape.Backward(sum, pulls);
    optimizer.Step(rate);
  }
  for (const auto& [name, weight] : toy.Weights())
    EXPECT_THAT(weight, IsNear(expected[name], 1e-5)) << name;
}

}  // namespace
}  // namespace reel
