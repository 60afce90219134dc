#include <thread>

#include "reel/autograd/recompute.h"
#include "reel/autograd/vjp.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/reduce/reduce.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

using Tensors = std::vector<Tensor>;

Tensor ProductOf(const Tensors& in) { return in[0] * in[1]; }

REEL_TEST_ON_EACH_DEVICE(TransformTest);

TEST_P(TransformTest, PullbacksAreKeptAndCalledInAnyOrderOnAnyThread) {
  const Tensor a = Tensor::Of<float>({1, 2});
  const Tensor b = Tensor::Of<float>({3, 4});
  std::vector<Pullback> kept;
  for (const double factor : {1, 10}) {
    auto [y, pullback] = Vjp([=](const Tensors& in) { return factor * ProductOf(in); }, {a, b});
    EXPECT_THAT(y.ToVector<double>(), ElementsAre(3 * factor, 8 * factor));
    kept.push_back(std::move(pullback));
  }
  EXPECT_EQ(Tape::Recording({a}), nullptr);
  const Tensor seed = b.EmptyLike();
  seed.CopyFrom(Tensor::Of<float>({1, -1}));
  EXPECT_THAT(kept[0](seed)[1].ToVector<float>(), ElementsAre(1, -2));
  Context& context = Context::Current();
  std::thread([&] {
    const ContextScope scope(context);
    EXPECT_THAT(kept[1](seed)[0].ToVector<float>(), ElementsAre(30, -40));
  }).join();
  EXPECT_THAT([&] { kept[1](seed); }, Fails("already been called"));
}

TEST(TransformOnCpuTest, APullbackOutlivesItsThread) {
  const Tensor a = Tensor::Of<float>({1, 2});
  std::optional<Pullback> kept;
  std::thread([&] {
    kept = Vjp([](const Tensors& in) { return Sum(in[0] * in[0]); }, {a}).pullback;
  }).join();
  if (!kept) FAIL();
  EXPECT_THAT((*kept)()[0].ToVector<float>(), ElementsAre(2, 4));
}

TEST_P(TransformTest, VjpTakesSeveralResultsAndInputsThatItReachesOtherwise) {
  const Linear layer({.in = 2, .out = 1});
  const Tensor x = Tensor::Of<float>({1, 2}).Reshape({1, 2});
  const Tensor unused = RandomNormal({3});
  auto [results, pullback] = Vjp([&](const Tensors&) { return Tensors{layer(x), layer(2 * x), x}; },
                                 {layer.weight(), unused});
  const Tensor one = Tensor::Full({1, 1}, 1, DType::kF32);
  Pullback& call = pullback;
  EXPECT_THAT([&] { call(one); }, Fails("got 1 seeds for 3 results"));
  const Tensors gradients = pullback({one, one, Tensor()});
  EXPECT_THAT(gradients[0].ToVector<float>(), ElementsAre(3, 6));
  EXPECT_THAT(gradients[1].ToVector<float>(), Each(0));
  EXPECT_THAT([&] { Vjp(ProductOf, {x, x}); }, Fails("inputs 0 and 1 share elements"));
}

TEST_P(TransformTest, APullbackNoticesAChangeOnAnyThreadSinceItsForwardPass) {
  const Tensor a = RandomNormal({2});
  const Tensor b = RandomNormal({2});
  Pullback pullback = Vjp(ProductOf, {a, b}).pullback;
  std::thread([&] { b.MarkChanged(); }).join();
  EXPECT_THAT([&] { pullback(a); }, Fails("Multiply: it saved f32[2]"));
}

// The gradients of x and of a layer, through three uses of a block with dropout and a random shift.
Tensors ThroughBlocks(bool recomputes, int64_t& held) {
  Context context({.device = CurrentDevice(), .seed = 1});
  const ContextScope scope(context);
  const Linear layer({.in = 16, .out = 16});
  const Jagged x = RandomJagged({30, 20}, 16);
  const auto block = [&](const Jagged& in) {
    return in + Dropout(0.5)(Tanh(layer(Silu(in)))) * RandomNormal({16});
  };
  const NoiseScope noise(3);
  Tape tape;
  Tensors watched = {x.values(), layer.weight(), layer.bias()};
  for (const Tensor& tensor : watched) tape.Watch(tensor);
  const int64_t before = context.bytes_in_use();
  const auto nested = [&](const Jagged& in) { return block(Recompute(block, in)); };
  const Jagged y = recomputes ? Recompute(nested, Recompute(block, x)) : block(block(block(x)));
  held = context.bytes_in_use() - before;
  tape.Backward(Sum(ApplyDropout(y.values(), 0.5)));
  for (Tensor& tensor : watched) tensor = tape.GradientOf(tensor).To(Device::Cpu());
  return watched;
}

TEST_P(TransformTest, RecomputeReplaysDropoutAndKeepsOnlyItsInputs) {
  int64_t usual = 0;
  int64_t small = 0;
  const Tensors expected = ThroughBlocks(false, usual);
  const Tensors found = ThroughBlocks(true, small);
  for (size_t i = 0; i < found.size(); ++i) EXPECT_THAT(found[i], IsNear(expected[i], 1e-6));
  EXPECT_LT(small, usual / 5);
}

TEST_P(TransformTest, RecomputeTakesResultsThatAreViewsInputsOrUnused) {
  Tensor x = RandomNormal({3, 4});
  const auto function = [&] {
    const Tensors parts = Recompute(
        [](const Tensor& in) {
          const Tensor y = Tanh(in);
          return Tensors{y.Columns(0, 2), y.Columns(1, 3), in, Exp(in), Sum(y), Tensor()};
        },
        x * 2);
    return parts[0] * parts[1] * parts[2].Columns(2, 4) + parts[4];
  };
  EXPECT_THAT(GradCheckFunction(function, {{"x", &x}}), Passes());
}

TEST_P(TransformTest, RecomputeRefusesWhatItCannotReplay) {
  const Tensor x = RandomNormal({3});
  const auto differentiate = [&](const std::function<Tensor(Tensor&)>& loss) {
    return [&x, loss] {
      Tape tape;
      tape.Watch(x);
      Tensor variable = x * 2;
      tape.Backward(Sum(loss(variable)));
    };
  };
  EXPECT_THAT(differentiate([](Tensor& h) { return h = Recompute([&h] { return Tanh(h); }); }),
              Fails("did not read the same tensors again"));
  Tensor constant = RandomNormal({3});
  EXPECT_THAT(differentiate([&](Tensor& h) {
                Tensor y = Recompute([h, &constant] { return h * constant.Detach(); });
                constant = RandomNormal({3});
                return y;
              }),
              Fails("did not read the same tensors again"));
  EXPECT_THAT(differentiate([&](Tensor& h) {
                return Recompute([=] {
                  constant.AddFrom(h.Detach());
                  return h * constant.Clone();
                });
              }),
              Fails("changes a tensor that it did not make"));
  EXPECT_THAT(differentiate([](Tensor& h) {
                const auto escaped = std::make_shared<Tensor>();
                const Tensor y = Recompute([=] { return Tanh(*escaped = Exp(h)); });
                return y + *escaped;
              }),
              Fails("was made inside Recompute"));
}

}  // namespace
}  // namespace reel
