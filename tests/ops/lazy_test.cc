#include "reel/ops/lazy/lazy.h"

#include "reel/core/profile.h"
#include "reel/ops/attention/attention.h"
#include "reel/ops/dropout/dropout.h"
#include "reel/ops/elementwise/elementwise.h"
#include "reel/ops/layout/layout.h"
#include "reel/ops/linear/linear.h"
#include "reel/ops/norm/norm.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

struct LayerSizes {
  std::string name;
  BatchShape batch;
  int64_t in;
  int64_t out;
};

// `formula(x, arguments)` is called with x as a Lazy for the op, and as a Tensor for its separate
// parts. The arguments are x, a weight, a bias, a factor, and a residual.
template <typename Formula>
std::vector<OpCase> LazyCases(const Formula& formula, const std::vector<int>& unused,
                              int64_t x_parts = 1) {
  const std::vector<LayerSizes> all = {{"OneRow", {{1}, 0}, 8, 8},
                                       {"Odd", {{3, 7}, 2}, 5, 3},
                                       {"Narrow", {{70, 0, 61}, 5}, 40, 264},
                                       {"OneStrip", {{64}, 0}, 128, 32},
                                       {"TwoStrips", {{50, 20}, 1}, 200, 72},
                                       {"Wide", {{9, 20}, 1}, 520, 136}};
  std::vector<OpCase> cases;
  cases.reserve(all.size());
  for (const auto& [name, batch, in, out] : all) {
    cases.push_back(
        {.name = name,
         .batch = batch,
         .inputs = {OpInput::Rows({x_parts * in}), OpInput::Weight({out, in}, 1 / std::sqrt(in)),
                    OpInput::Weight({out}), OpInput::Rows({in}), OpInput::Rows({out})},
         .op = [=](const OpArguments& args) -> Tensor { return formula(Lazy(args[0]), args); },
         .plain = [=](const OpArguments& args) -> Tensor { return formula(args[0], args); },
         .zero_gradients = unused});
  }
  return cases;
}

// What a Linear cannot take with it as a residual.
Tensor Widened(const Tensor& x) { return Cast(x, SumType(x.dtype())); }

constexpr auto kPlain = [](auto&& x, const OpArguments& in) {
  return ApplyLinear(std::forward<decltype(x)>(x), in[1], in[2]);
};
constexpr auto kProjection = [](auto&& x, const OpArguments& in) {
  return Silu(ApplyLinear(LayerNorm(std::forward<decltype(x)>(x)), in[1]));
};
constexpr auto kGatedNorm = [](auto&& x, const OpArguments& in) {
  return in[4] + ApplyLinear(ApplyDropout(in[3] * LayerNorm(std::forward<decltype(x)>(x)), 0.3),
                             in[1], in[2]);
};
constexpr auto kSwiGlu = [](auto&& x, const OpArguments& in) {
  return in[4] + ApplyLinear(ApplyDropout(SwiGlu(std::forward<decltype(x)>(x)), 0.5), in[1], in[2]);
};
constexpr auto kEveryStep = [](auto&& x, const OpArguments& in) {
  return Silu(ApplyLinear(ApplyDropout(in[3] * Silu(LayerNorm(std::forward<decltype(x)>(x))), 0.2),
                          in[1], in[2]));
};
constexpr auto kOutOfOrder = [](auto&& x, const OpArguments& in) {
  return Silu(in[4] + ApplyLinear(Silu(in[3] * ApplyDropout(std::forward<decltype(x)>(x), 0.2)),
                                  in[1], in[2]));
};
// Both uses of the weight, and of x, add to one gradient.
constexpr auto kTwoUses = [](auto&& x, const OpArguments& in) {
  const Tensor first = ApplyLinear(Silu(std::forward<decltype(x)>(x)), in[1], in[2]);
  return Widened(first) +
         ApplyLinear(LayerNorm(std::remove_cvref_t<decltype(x)>(Widened(in[0]))), in[1], in[2]);
};
// The tape needs this weight's gradient before the pass is over.
constexpr auto kComputedWeight = [](auto&& x, const OpArguments& in) {
  return ApplyLinear(std::forward<decltype(x)>(x), Silu(in[1]), Scale(in[2], 2));
};
constexpr auto kNoLayer = [](auto&& x, const OpArguments& in) {
  return in[0] + ApplyDropout(in[3] * Silu(LayerNorm(std::forward<decltype(x)>(x))), 0.2);
};
constexpr auto kDroppedAfter = [](auto&& x, const OpArguments& in) {
  return in[4] + ApplyDropout(ApplyLinear(std::forward<decltype(x)>(x), in[1], in[2]), 0.3);
};

REEL_TEST_CASES(LazyNoLayer, OpTest, LazyCases(kNoLayer, {1, 2, 4}));
REEL_TEST_CASES(LazyDroppedAfter, OpTest, LazyCases(kDroppedAfter, {3}));
REEL_TEST_CASES(LazyPlain, OpTest, LazyCases(kPlain, {3, 4}));
REEL_TEST_CASES(LazyProjection, OpTest, LazyCases(kProjection, {2, 3, 4}));
REEL_TEST_CASES(LazyGatedNorm, OpTest, LazyCases(kGatedNorm, {}));
REEL_TEST_CASES(LazySwiGlu, OpTest, LazyCases(kSwiGlu, {3}, 2));
REEL_TEST_CASES(LazyEveryStep, OpTest, LazyCases(kEveryStep, {4}));
REEL_TEST_CASES(LazyOutOfOrder, OpTest, LazyCases(kOutOfOrder, {}));
REEL_TEST_CASES(LazyTwoUses, OpTest, LazyCases(kTwoUses, {3, 4}));
REEL_TEST_CASES(LazyComputedWeight, OpTest, LazyCases(kComputedWeight, {3, 4}));

// More layers than share one launch for their weights, and so many rows that a block takes several
// strips of outputs.
TEST(LazyCudaTest, ManyBranchesAreFusedAndMatchTheirParts) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .precision = DType::kBF16, .check_memory = true});
  const ContextScope scope(context);
  constexpr int kBranches = 20;
  constexpr int64_t kRows = 10'001;
  std::vector<Tensor> leaves;
  for (int branch = 0; branch < kBranches; ++branch) {
    leaves.insert(leaves.end(),
                  {RandomNormal({kRows, 64}).To(DType::kBF16), RandomNormal({720, 64}, 0.1),
                   RandomNormal({720}), RandomNormal({64, 360}, 0.1)});
  }
  const Tensor seed = RandomNormal({kRows, 64}).To(DType::kBF16);
  const auto results = [&]<typename Rows>() {
    const NoiseScope noise(3);
    Tape tape;
    for (const Tensor& leaf : leaves) tape.Watch(leaf);
    std::vector<Tensor> all;
    Tensor sum = Tensor::Zeros(seed.shape(), seed.dtype());
    for (size_t i = 0; i < leaves.size(); i += 4) {
      const Tensor& x = leaves[i];
      const Tensor y =
          x + ApplyLinear(
                  ApplyDropout(
                      SwiGlu(ApplyLinear(LayerNorm(Rows(x)), leaves[i + 1], leaves[i + 2])), 0.1),
                  leaves[i + 3]);
      all.push_back(y);
      sum = sum + y;
    }
    tape.Backward(sum, seed);
    for (const Tensor& leaf : leaves) all.push_back(tape.GradientOf(leaf));
    return all;
  };

  Profiler profiler;
  std::vector<Tensor> fused;
  profiler.Run([&] { fused = results.operator()<Lazy>(); });
  profiler.Collect();
  std::vector<std::string> names;
  for (const OpTime& op : profiler.Means()) names.push_back(op.name);
  EXPECT_THAT(names, ::testing::UnorderedElementsAre(
                         "LayerNorm+Linear", "SwiGlu+Dropout+Linear+Add", "LinearWeights", "Add"));
  const std::vector<Tensor> separate = results.operator()<Tensor>();
  for (size_t i = 0; i < fused.size(); ++i) EXPECT_THAT(fused[i], IsNear(separate[i], 1.5e-2)) << i;
}

// With rows enough for Hopper's wide kernels, at widths on both sides of each of their limits.
class ManyRowsCudaTest : public ::testing::TestWithParam<std::array<int64_t, 3>> {};

INSTANTIATE_TEST_SUITE_P(Lazy, ManyRowsCudaTest,
                         ::testing::Values(std::array<int64_t, 3>{6001, 128, 272},
                                           std::array<int64_t, 3>{9100, 200, 48},
                                           std::array<int64_t, 3>{18'500, 256, 1024},
                                           std::array<int64_t, 3>{6500, 520, 528},
                                           std::array<int64_t, 3>{6200, 1032, 1040}));

TEST_P(ManyRowsCudaTest, FusedLayersMatchTheirPartsInF32) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  const auto [rows, in, out] = GetParam();
  // As for the cases above, and then the weight of a second layer.
  OpArguments narrow;
  OpArguments wide;
  for (const Shape& shape : {Shape{rows, in}, Shape{out, in}, Shape{out}, Shape{rows, in},
                             Shape{rows, out}, Shape{in, out / 2}}) {
    const bool is_rows = shape.rows() == rows;
    const Tensor values = RandomNormal(shape, is_rows ? 1 : 1 / std::sqrt(in)).To(DType::kBF16);
    wide.inputs.push_back(values.To(DType::kF32));
    narrow.inputs.push_back(is_rows ? values : wide.inputs.back());
  }
  const auto check = [&](const char* name, const auto& formula) {
    const auto results = [&]<typename Rows>(const OpArguments& args) {
      const NoiseScope noise(3);
      Tape tape;
      for (const Tensor& input : args.inputs) tape.Watch(input);
      std::vector<Tensor> all = {formula(Rows(args[0]), args)};
      tape.Backward(all[0], args[all[0].cols() == in ? 3 : 4].Detach());
      for (const Tensor& input : args.inputs) all.push_back(tape.GradientOf(input));
      return all;
    };
    const std::vector<Tensor> fused = results.template operator()<Lazy>(narrow);
    const std::vector<Tensor> again = results.template operator()<Lazy>(narrow);
    const std::vector<Tensor> separate = results.template operator()<Tensor>(wide);
    for (size_t i = 0; i < fused.size(); ++i) {
      EXPECT_THAT(fused[i], IsNear(separate[i], 1.5e-2)) << name << i;
      EXPECT_THAT(again[i], IsIdenticalTo(fused[i])) << name << i;
    }
    const NoiseScope noise(3);
    EXPECT_THAT(Tensor(formula(Lazy(narrow[0]), narrow)), IsIdenticalTo(fused[0])) << name;
  };
  check("projection ", kProjection);
  check("gated norm ", kGatedNorm);
  check("every step ", kEveryStep);
  check("dropped after ", kDroppedAfter);
  // The gate and attention take their gradients through the SiLU, and the third use does not.
  check("slopes ", [](auto&& x, const OpArguments& args) {
    using Rows = std::remove_cvref_t<decltype(x)>;
    const Tensor all = Silu(ApplyLinear(LayerNorm(std::forward<decltype(x)>(x)), args[1]));
    const auto part = [&](int64_t i) { return all.Columns(8 * i, 8 * i + 8); };
    const Segments halves = SegmentsOf({all.rows() / 2, all.rows() - all.rows() / 2});
    const Jagged attended = CausalAttention({part(0), halves}, {part(1), halves}, {part(2), halves},
                                            {AttentionKind::kSoftmax, 1, all.rows()});
    const Tensor gated = part(3) * Rows(attended.values() + part(0));
    return Concat({gated, all.Columns(8, all.cols())}, 1);
  });
  check("two layers ", [](auto&& x, const OpArguments& args) {
    auto hidden = ApplyLinear(LayerNorm(std::forward<decltype(x)>(x)), args[1], args[2]);
    return args[0] + ApplyLinear(ApplyDropout(SwiGlu(std::move(hidden)), 0.2), args[5]);
  });
}

TEST(LazyCudaTest, AGateAfterAFrozenLayerGetsItsGradient) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda(), .check_memory = true});
  const ContextScope scope(context);
  const Tensor x = RandomNormal({6100, 136}).To(DType::kBF16);
  const Tensor gate = RandomNormal(x.shape()).To(DType::kBF16);
  const Linear frozen({.in = 136, .out = 136});
  Tape tape;
  tape.Watch(gate);
  tape.Backward(gate * frozen(Lazy(x)), x);
  EXPECT_THAT(tape.GradientOf(gate), IsNear(x * frozen(x), 1.5e-2));
}

// The first layer's backward pass starts the kernel for both layers' weights.
TEST(LazyCudaTest, RowsMayBeFilledInBetweenTwoLayers) {
  REEL_SKIP_WITHOUT(Device::Cuda());
  Context context({.device = Device::Cuda()});
  const ContextScope scope(context);
  const Tensor x = RandomNormal({70, 8}).To(DType::kBF16);
  const Tensor buffer = x.EmptyLike();
  const Tensor first = RandomNormal({8, 8});
  const Tensor second = RandomNormal({8, 8});
  Tape tape;
  tape.Watch(first);
  tape.Watch(second);
  const Tensor early = ApplyLinear(Lazy(x), first);
  buffer.CopyFrom(x);
  tape.Backward(early + ApplyLinear(Lazy(buffer), second), x);
  EXPECT_THAT(tape.GradientOf(second), IsIdenticalTo(tape.GradientOf(first)));
}

// With several tiles for each thread, of which the last is short.
TEST(LazyCpuTest, ManyRowsAreOneOpAndMatchTheirParts) {
  constexpr int64_t kRows = 901;
  constexpr int64_t kIn = 40;
  constexpr int64_t kOut = 72;
  const auto check = [&](const char* name, const auto& formula, int64_t x_parts) {
    OpArguments args;
    for (const Shape& shape : {Shape{kRows, x_parts * kIn}, Shape{kOut, kIn}, Shape{kOut},
                               Shape{kRows, kIn}, Shape{kRows, kOut}})
      args.inputs.push_back(RandomNormal(shape));
    const Tensor seed = RandomNormal({kRows, kOut});
    const auto results = [&]<typename Rows>(int threads) {
      Context context({.device = Device::Cpu(), .threads = threads, .check_memory = true});
      const ContextScope scope(context);
      const NoiseScope noise(3);
      Tape tape;
      for (const Tensor& input : args.inputs) tape.Watch(input);
      std::vector<Tensor> all;
      Profiler profiler;
      profiler.Run([&] { all = {formula(Rows(args[0]), args)}; });
      profiler.Collect();
      if (std::is_same_v<Rows, Lazy>) {
        EXPECT_THAT(profiler.Means(), ElementsAre(::testing::Field(&OpTime::name, name)));
      }
      tape.Backward(all[0], seed);
      for (const Tensor& input : args.inputs) all.push_back(tape.GradientOf(input));
      return all;
    };
    const std::vector<Tensor> separate = results.template operator()<Tensor>(1);
    const std::vector<Tensor> on_one = results.template operator()<Lazy>(1);
    const std::vector<Tensor> on_two = results.template operator()<Lazy>(2);
    const std::vector<Tensor> on_three = results.template operator()<Lazy>(3);
    for (size_t i = 0; i < separate.size(); ++i) {
      EXPECT_THAT(on_one[i], IsNear(separate[i], 1e-5)) << name << i;
      EXPECT_THAT(on_two[i], IsIdenticalTo(on_one[i])) << name << i;
      EXPECT_THAT(on_three[i], IsNear(separate[i], 1e-5)) << name << i;
    }
  };
  check("Linear", kPlain, 1);
  check("LayerNorm+Linear+Silu", kProjection, 1);
  check("LayerNorm+Multiply+Dropout+Linear+Add", kGatedNorm, 1);
  check("SwiGlu+Dropout+Linear+Add", kSwiGlu, 2);
  check("LayerNorm+Silu+Multiply+Dropout+Linear+Silu", kEveryStep, 1);
}

REEL_TEST_ON_EACH_DEVICE(LazyTest);

// Without a tape and without dropout, these take a kernel of their own on each device.
TEST_P(LazyTest, AFewRowsMatchF64) {
  const DType dtype = GetParam().is_cuda() ? DType::kBF16 : DType::kF32;
  const auto check = [&](const auto& formula, int64_t x_parts) {
    for (const auto& [rows, in, out] : {std::array<int64_t, 3>{1, 128, 512},
                                        {1, 40, 13},
                                        {3, 40, 13},
                                        {4, 40, 24},
                                        {8, 392, 72}}) {
      OpArguments narrow;
      OpArguments wide;
      for (const Shape& shape : {Shape{rows, x_parts * in}, Shape{out, in}, Shape{out},
                                 Shape{rows, in}, Shape{rows, out}}) {
        const Tensor values = RandomNormal(shape).To(dtype);
        narrow.inputs.push_back(shape.rows() == rows ? values : values.To(DType::kF32));
        wide.inputs.push_back(values.To(Device::Cpu()).To(DType::kF64));
      }
      EXPECT_THAT(Tensor(formula(Lazy(narrow[0]), narrow)),
                  IsNear(formula(wide[0], wide), dtype == DType::kF32 ? 2e-5 : 1.5e-2))
          << in;
    }
  };
  check(kPlain, 1);
  check(kGatedNorm, 1);
  check(kSwiGlu, 2);
  check(kEveryStep, 1);
}

TEST_P(LazyTest, KeepsTheSequences) {
  const Jagged x = RandomJagged({2, 3}, 8);
  const Jagged y = x + Linear({.in = 8, .out = 8})(Dropout(0.5)(Lazy(x)));
  EXPECT_THAT(y.segments().offsets().ToVector<int64_t>(), ElementsAre(0, 2, 5));
}

TEST_P(LazyTest, NamesWhatIsWrong) {
  const Tensor x = RandomNormal({2, 8}).To(GetParam().is_cuda() ? DType::kBF16 : DType::kF32);
  const Tensor weight = RandomNormal({8, 8});
  EXPECT_THAT([&]() -> Tensor { return ApplyLinear(Lazy(x), RandomNormal({8, 16})); },
              Fails("Linear: weight must be [8, 8]"));
  EXPECT_THAT([&]() -> Tensor { return ApplyLinear(ApplyDropout(Lazy(x), 1), weight); },
              Fails("Dropout: the rate must be in [0, 1)"));
  EXPECT_THAT([&]() -> Tensor { return weight + ApplyLinear(Lazy(x), weight); },
              Fails("Add: cannot combine f32[8, 8]"));
  EXPECT_THAT([&]() -> Jagged { return Silu(Lazy(x)); }, Fails("has no sequences"));
}

}  // namespace
}  // namespace reel
