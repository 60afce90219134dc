#include "reel/ops/conv/conv.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

OpCase ConvCase(const TestShape& shape, int64_t width) {
  const auto plain = [=](const OpArguments& in) {
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t d) {
      return SumOver(width, [&](int64_t w) {
        const int64_t back = width - 1 - w;
        return back > in.Position(i) ? 0 : in.At(0, i - back, d) * in.At(1, i, d * width + w);
      });
    });
  };
  return {
      .name = "Width" + std::to_string(width),
      .batch = shape.batch,
      .inputs = {OpInput::Rows({shape.dim}), OpInput::Rows({shape.dim, width})},
      .op = [](const OpArguments& in) { return DynamicConvolve(in.Sequences(0), in[1]).values(); },
      .plain = plain};
}

std::vector<OpCase> EveryWidth() {
  std::vector<OpCase> cases;
  for (int64_t width = 1; width <= kMaxConvWidth; ++width) {
    cases.push_back(
        ConvCase({.batch = {{11, 2, 0, 5}, 2}, .dim = width % 2 == 0 ? 11 : 16}, width));
  }
  return cases;
}

REEL_TEST_OP(DynamicConvolve,
             OnEachShape([](const TestShape& shape) { return ConvCase(shape, 4); }));
REEL_TEST_OP(DynamicConvolveAt, EveryWidth());

TEST(DynamicConvTest, Gradients) {
  DynamicConv conv({.dim = 8, .width = 4});
  EXPECT_THAT(GradCheck(conv, RandomJagged({3, 0, 7}, 8)), Passes());
}

TEST(DynamicConvTest, GradientsWithASourceAndSilu) {
  DynamicConv conv({.dim = 3, .width = 2, .silu = true});
  EXPECT_THAT(GradCheck(conv, RandomJagged({4, 1}, 3), RandomJagged({4, 1}, 3)), Passes());
}

TEST(DynamicConvTest, StartsAsAStaticConvolution) {
  const DynamicConv conv({.dim = 8, .width = 4});
  const Jagged x = RandomJagged({5}, 8);
  EXPECT_THAT(conv(x, RandomJagged({5}, 8)).values(), IsIdenticalTo(conv(x).values()));
  EXPECT_THAT(conv(x).values().ToVector<float>(), Each(Not(0)));
}

TEST(DynamicConvTest, NamesWhatIsWrong) {
  const Jagged x = RandomJagged({2}, 4);
  EXPECT_THAT([] { return DynamicConv({.dim = 8, .width = 9}); },
              Fails("width must be from 1 to 8, got 9"));
  EXPECT_THAT([&] { return DynamicConvolve(x, RandomNormal({2, 5, 3})); },
              Fails("kernels must be [2, 4, 3]"));
  EXPECT_THAT([&] { return DynamicConvolve(x, RandomNormal({2, 4, 3}).To(DType::kF64)); },
              Fails("in the dtype of"));
}

}  // namespace
}  // namespace reel
