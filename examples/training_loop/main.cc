// Trains a small classifier with a loop written by hand: is a point inside a circle?
#include <algorithm>
#include <iostream>

#include "reel/core/context.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/elementwise/losses.h"
#include "reel/ops/linear/linear.h"
#include "reel/train/adamw.h"

namespace {

class Classifier : public reel::Module {
 public:
  reel::Tensor operator()(const reel::Tensor& points) const { return out_(Gelu(hidden_(points))); }

 private:
  void Declare(reel::Members& members) override {
    members.Add("hidden", hidden_);
    members.Add("out", out_);
  }

  reel::Linear hidden_{{.in = 2, .out = 16}};
  reel::Linear out_{{.in = 16, .out = 1}};
};

struct Batch {
  reel::Tensor points;
  reel::Tensor inside;
};

Batch Draw(int64_t count, reel::Random& random) {
  std::vector<float> points;
  std::vector<float> inside;
  for (int64_t i = 0; i < count; ++i) {
    const float x = points.emplace_back(random.Normal());
    const float y = points.emplace_back(random.Normal());
    inside.push_back(x * x + y * y < 1.4F ? 1 : 0);
  }
  return {reel::Tensor::Of(points).Reshape({count, 2}),
          reel::Tensor::Of(inside).Reshape({count, 1})};
}

}  // namespace

int main() {
  reel::Context context({.device = reel::Device::Best()});
  const reel::ContextScope scope(context);
  reel::Random random(1);
  Classifier model;
  reel::AdamW optimizer(model, {});

  for (int step = 0; step <= 400; ++step) {
    const auto [points, inside] = Draw(128, random);
    reel::Tape tape;
    optimizer.Watch(tape);
    const reel::Tensor loss = BinaryCrossEntropy(model(points), inside);
    tape.Backward(loss);
    optimizer.Step(0.02);
    if (step % 100 == 0) std::cout << "step " << step << ": loss " << loss.Item() << '\n';
  }

  const auto [points, inside] = Draw(1000, random);
  const std::vector<float> margins = (model(points) * (2 * inside - 1)).ToVector<float>();
  std::cout << std::ranges::count_if(margins, [](float margin) { return margin > 0; })
            << " of 1000 new points are right\n";
}
