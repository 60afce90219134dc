#include "reel/ops/conv/conv.h"

#include <numeric>

#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/norm/norm.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// What a cache holds. Every dtype has these values exactly.
double Cached(int64_t sequence, int64_t tap) {
  return static_cast<double>((sequence * 5 + tap * 3) % 17 - 8) / 4;
}

OpCase ConvCase(const TestShape& shape, int64_t width, bool cached = false) {
  const auto op = [=](const OpArguments& in) {
    const int64_t sequences = in.segments.sequences();
    ConvCache cache;
    if (cached) {
      cache.values = Tabulate(sequences, shape.dim * width, Cached)
                         .Reshape({sequences, shape.dim, width})
                         .To(in[0].dtype())
                         .To(CurrentDevice());
    }
    return DynamicConvolve(in.Sequences(0), in[1], cache).values();
  };
  const auto plain = [=](const OpArguments& in) {
    const std::vector<int32_t> owners = in.segments.owners().ToVector<int32_t>();
    const auto input = [&](int64_t i, int64_t back, int64_t d) {
      const int64_t position = in.Position(i) - back;
      if (position >= 0) return in.At(0, i - back, d);
      return cached && owners[i] >= 0 ? Cached(owners[i], (d + 1) * width + position) : 0;
    };
    return Tabulate(shape.rows(), shape.dim, [&](int64_t i, int64_t d) {
      return SumOver(width, [&](int64_t w) {
        return input(i, width - 1 - w, d) * in.At(1, i, d * width + w);
      });
    });
  };
  return {.name = "Width" + std::to_string(width),
          .batch = shape.batch,
          .inputs = {OpInput::Rows({shape.dim}), OpInput::Rows({shape.dim, width})},
          .op = op,
          .plain = plain};
}

// Each case runs aligned and misaligned, and so through both kinds of kernel.
std::vector<OpCase> EveryWidth(bool cached) {
  std::vector<OpCase> cases;
  for (int64_t width = 1; width <= kMaxConvWidth; ++width)
    cases.push_back(ConvCase({.batch = {{11, 2, 0, 1, 19}, 2}, .dim = 24}, width, cached));
  return cases;
}

REEL_TEST_OP_IN_ANY_FLOAT(DynamicConvolve,
                          OnEachShape([](const TestShape& shape) { return ConvCase(shape, 4); }));
REEL_TEST_OP_IN_ANY_FLOAT(DynamicConvolveAt, EveryWidth(false));
REEL_TEST_OP_IN_ANY_FLOAT(CachedConvolve, OnEachShape([](const TestShape& shape) {
                            return ConvCase(shape, 3, true);
                          }));
REEL_TEST_OP_IN_ANY_FLOAT(CachedConvolveAt, EveryWidth(true));

REEL_TEST_ON_EACH_DEVICE(DynamicConvModuleTest);

TEST_P(DynamicConvModuleTest, SixteenBitsFollowF32ForwardsAndBackwards) {
  const DynamicConv conv({.dim = 16, .width = 3, .silu = true});
  for (const auto& [name, weight] : conv.Weights())
    weight.CopyFrom(RandomNormal(weight.shape(), 0.3));
  const Jagged x = RandomJagged({9, 0, 30}, 16, 1);
  const auto run = [&](DType dtype) {
    const Tensor values = x.values().To(DType::kBF16).To(dtype);
    TensorMap results = conv.Weights();
    results["x"] = values;
    Tape tape;
    for (const auto& [name, tensor] : results) tape.Watch(tensor);
    const Tensor out = conv(x.With(values)).values();
    EXPECT_EQ(out.dtype(), dtype);
    tape.Backward(out, values);
    for (auto& [name, tensor] : results) tensor = tape.GradientOf(tensor);
    results["out"] = out;
    return results;
  };
  const TensorMap expected = run(DType::kF32);
  for (const auto& [dtype, tolerance] : {std::pair(DType::kBF16, 3e-2), {DType::kF16, 4e-3}}) {
    for (const auto& [name, tensor] : run(dtype))
      EXPECT_THAT(tensor, IsNear(expected.at(name), tolerance)) << name << " in " << dtype;
  }
}

TEST_P(DynamicConvModuleTest, AChunkAndThenStepsEqualOnePass) {
  const DynamicConv conv({.dim = 8, .width = 4, .silu = true});
  for (const auto& [name, weight] : conv.Weights()) weight.CopyFrom(RandomNormal(weight.shape()));
  const Jagged x = RandomJagged({7}, 8);
  const Tensor whole = conv(x).values();
  const ConvCache cache = {conv.NewCache(1, DType::kF32)};
  EXPECT_THAT(conv({x.values().Rows(0, 2), SegmentsOf({2})}, cache).values(),
              IsNear(whole.Rows(0, 2), 1e-5));
  for (int64_t i = 2; i < 7; ++i)
    EXPECT_THAT(conv.Step(x.values().Rows(i, i + 1), cache), IsNear(whole.Rows(i, i + 1), 1e-5));
}

TEST_P(DynamicConvModuleTest, LengthsAtEveryTileEdgeMatchF64) {
  constexpr int64_t kDim = 8;
  const std::vector<int64_t> lengths = LengthsAtTileEdges(GetParam());
  const int64_t rows = std::reduce(lengths.begin(), lengths.end());
  const auto draw = [](const Shape& shape) { return RandomNormal(shape).To(DType::kBF16); };
  const std::array inputs = {draw({rows, kDim}), draw({rows, kDim, 4})};
  const Tensor seed = draw({rows, kDim});
  const auto run = [&](Device device, DType dtype) {
    Context context({.device = device, .check_memory = true});
    const ContextScope scope(context);
    const Tensor x = inputs[0].To(device).To(dtype);
    const Tensor kernels = inputs[1].To(device).To(dtype);
    Tape tape;
    tape.Watch(x);
    tape.Watch(kernels);
    const Tensor out = DynamicConvolve({x, SegmentsOf(lengths)}, kernels).values();
    tape.Backward(out, seed.To(device).To(dtype));
    return std::array{out.To(Device::Cpu()), tape.GradientOf(x).To(Device::Cpu()),
                      tape.GradientOf(kernels).To(Device::Cpu())};
  };
  const std::array expected = run(Device::Cpu(), DType::kF64);
  for (const auto& [dtype, tolerance] : {std::pair(DType::kF32, 2e-5), {DType::kBF16, 1.5e-2}}) {
    const std::array actual = run(GetParam(), dtype);
    for (size_t i = 0; i < actual.size(); ++i)
      EXPECT_THAT(actual[i], IsNear(expected[i], tolerance)) << i << " in " << dtype;
  }
}

// In bf16 a GPU makes the kernels inside the convolution, unless there is a cache.
TEST(DynamicConvCudaTest, KernelsMadeOnChipMatchStoredOnes) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  for (const DynamicConvOptions& options : std::vector<DynamicConvOptions>{
           {32, 1}, {32, 4}, {96, 3}, {128, 4}, {256, 2}, {192, 4}, {352, 3}, {512, 4}}) {
    SCOPED_TRACE(options.dim);
    std::vector<int64_t> lengths = {1, 59, 0, 2, 3, 130, 61, 4};
    if (options.dim == 32 && options.width == 4) lengths = LengthsAtTileEdges(Device::Cuda());
    const DynamicConv conv(options);
    for (const auto& [name, weight] : conv.Weights())
      weight.CopyFrom(RandomNormal(weight.shape(), 0.2));
    const Jagged rows = RandomJagged(lengths, options.dim, 7);
    const Jagged x = rows.With(rows.values().To(DType::kBF16));
    const Tensor seed = RandomNormal(x.values().shape()).To(DType::kBF16);
    const auto run = [&](const ConvCache& cache) {
      TensorMap results = conv.Weights();
      results["x"] = x.values();
      Tape tape;
      for (const auto& [name, tensor] : results) tape.Watch(tensor);
      const Tensor out = conv(x, cache).values();
      tape.Backward(out, seed);
      for (auto& [name, tensor] : results) tensor = tape.GradientOf(tensor);
      results["out"] = out;
      return results;
    };
    const TensorMap stored = run({conv.NewCache(std::ssize(lengths), DType::kBF16)});
    const TensorMap on_chip = run({});
    EXPECT_THAT(on_chip.at("out"), IsIdenticalTo(stored.at("out")));
    for (const auto& [name, tensor] : on_chip)
      EXPECT_THAT(tensor, IsNear(stored.at(name), 8e-3)) << name;
  }
}

// With many rows a block takes several tiles, and Hopper its wide kernels. In f32 nothing is fused.
TEST(DynamicConvCudaTest, AfterALazyNormMatchesItsPartsInF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  for (const auto& [dim, longest] :
       {std::pair(96, 70), {256, 70}, {192, 9000}, {256, 7000}, {512, 7000}}) {
    const DynamicConv conv({.dim = dim});
    for (const auto& [name, weight] : conv.Weights())
      weight.CopyFrom(RandomNormal(weight.shape(), 1 / std::sqrt(dim)));
    const Jagged rows = RandomJagged({3, 0, longest, 20}, dim, 2);
    const Tensor seed = RandomNormal(rows.values().shape()).To(DType::kBF16);
    const auto run = [&]<typename Rows>(DType dtype) {
      const Jagged x = rows.With(rows.values().To(DType::kBF16).To(dtype));
      TensorMap results = conv.Weights();
      results["x"] = x.values();
      Tape tape;
      for (const auto& [name, tensor] : results) tape.Watch(tensor);
      const Tensor out = conv(LayerNorm(Rows(x))).values() + x.values();
      tape.Backward(out, seed.To(dtype));
      for (auto& [name, tensor] : results) tensor = tape.GradientOf(tensor);
      results["out"] = out;
      return results;
    };
    const TensorMap separate = run.template operator()<Jagged>(DType::kF32);
    for (const auto& [name, tensor] : run.template operator()<Lazy>(DType::kBF16))
      EXPECT_THAT(tensor, IsNear(separate.at(name), 1.5e-2)) << name << dim << " " << longest;
  }
}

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
              Fails("DynamicConv: kernels must be f32[2, 4, 3] to go with f32[2, 4] on cpu, got "
                    "f32[2, 5, 3]"));
  EXPECT_THAT([&] { return DynamicConvolve(x, RandomNormal({2, 4, 3}).To(DType::kF64)); },
              Fails("got f64[2, 4, 3]"));
  EXPECT_THAT([&] { return DynamicConvolve(x, {}); }, Fails("got an undefined tensor"));
  EXPECT_THAT([&] { return DynamicConv({.dim = 8})(x); },
              Fails("DynamicConv: x must have 8 columns, got f32[2, 4]"));
  EXPECT_THAT([&] { return DynamicConv({.dim = 4})(x, RandomJagged({3}, 4)); },
              Fails("source must be f32[2, 4]"));
}

}  // namespace
}  // namespace reel
