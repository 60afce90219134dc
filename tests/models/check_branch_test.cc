#include "reel/models/check_branch.h"

#include <numeric>

#include "reel/examples/recurrence/recurrence.h"
#include "reel/ops/lists/lists.h"
#include "reel/tests/models/own_parts.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

class CheckBranchTest : public OnEachDevice {
 protected:
  // In each precision that the device has.
  static void ExpectPasses(const BranchFactory& factory, const ModelConfig& model,
                           const OwnKeys& keys) {
    for (const DType precision : {DType::kF32, DType::kBF16}) {
      if (precision != DType::kF32 && !GetParam().is_cuda()) continue;
      Context context({.device = GetParam(), .precision = precision, .check_memory = true});
      const ContextScope scope(context);
      EXPECT_THAT(CheckBranch(*factory.make(model, keys)), Passes()) << precision;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, CheckBranchTest, ::testing::Values(Device::Cpu(), Device::Cuda()),
                         OnEachDevice::NameOf);

TEST_P(CheckBranchTest, EveryBuiltInBranchPasses) {
  const BranchFactories factories = BuiltInBranches();
  const std::vector<std::vector<std::string>> settings = {
      {},
      {"attention=softmax", "conv.kernels=static", "plain_attention.residual=norm",
       "plain_attention.keys=input", "plain_attention.dropout=weights", "plain_ffn.residual=norm"},
      {"bias=position"},
      {"bias=time", "attention=softmax"},
      {"bias=time", "time.anchor=request"}};
  for (const std::vector<std::string>& overrides : settings) {
    ModelConfig model = {.dim = 16, .max_len = 12};
    ASSERT_EQ(Outcome(AdoptKeys("model", factories, model.parts)), "OK");
    model = Must(WithOverrides(model, overrides));
    for (const auto& [name, factory] : factories) {
      SCOPED_TRACE(name + " with " + ::testing::PrintToString(overrides));
      ExpectPasses(factory, model, model.parts.Of(name, {}));
    }
  }
}

TEST_P(CheckBranchTest, SoDoARecurrenceRotaryAttentionAndExperts) {
  for (const BranchFactory& factory :
       {BranchOf<Recurrence>(), BranchOf<Rotary>(), BranchOf<Experts>()})
    ExpectPasses(factory, {.dim = 16, .max_len = 12}, factory.keys);
}

// x plus a layer on `mix(x, events)`. The layer starts at zero, which would hide any fault.
class Planted : public Branch {
 public:
  using Mix = std::function<Tensor(const Jagged&, const Events&)>;

  explicit Planted(Mix mix) : mix_(std::move(mix)) {}

  Jagged Forward(const Jagged& x) const override { return ForwardOn(x, {}); }
  Jagged ForwardOn(const Jagged& x, const Events& events) const override {
    return x + layer_(mix_(x, events));
  }

 private:
  void Declare(Members& members) override { members.Add("layer", layer_); }

  Mix mix_;
  Linear layer_{{.in = 6, .out = 6, .weight_deviation = 0}};
};

std::vector<std::string> FaultsOf(const Planted::Mix& mix) {
  Planted branch(mix);
  std::vector<std::string> faults = CheckBranch(branch).failures;
  EXPECT_THAT(branch.Weights().at("layer.weight").ToVector<float>(), Each(0));
  return faults;
}

auto Breaks(const char* rule) { return ::testing::Contains(::testing::StartsWith(rule)); }

Tensor Rolled(const Tensor& x, int64_t first) {
  return Concat({x.Rows(first, x.rows()), x.Rows(0, first)}, 0);
}

Tensor Floats(const Tensor& integers, const Tensor& like) {
  std::vector<double> values;
  for (const int64_t value : integers.ToVector<int64_t>())
    values.push_back(static_cast<double>(value % 7));
  return Tensor::Of(values, Device::Cpu())
      .Reshape({like.rows(), 1})
      .To(like.dtype())
      .To(like.device());
}

TEST_P(CheckBranchTest, CatchesALookAhead) {
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) { return Rolled(x.values(), 1); }),
              Breaks("causality"));
  EXPECT_THAT(
      FaultsOf([](const Jagged& x, const Events&) { return RepeatEach(SumEach(x), x.segments()); }),
      ElementsAre(HasSubstr("causality: row 0 of sequence 2 differs when the rows from 1 on")));
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) {
                return x.values() * RepeatEach(SumEach(x * 0 + 1), x.segments());
              }),
              ElementsAre(HasSubstr("when the sequence ends sooner")));
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events& events) {
                return x.values() * Rolled(Floats(events.times, x.values()),
                                           std::min<int64_t>(2, x.values().rows()));
              }),
              Breaks("causality"));
}

TEST_P(CheckBranchTest, CatchesALeakBetweenSequences) {
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) {
                return Rolled(x.values(), x.values().rows() - 1);
              }),
              AllOf(Breaks("isolation"), Not(Breaks("causality: row 1"))));
  EXPECT_THAT(
      FaultsOf([](const Jagged& x, const Events&) {
        const Segments one = Segments::FromLengths({x.values().rows()});
        return x.values() * RowPositions({x.values(), one}).values();
      }),
      ElementsAre(HasSubstr("isolation: row 0 of sequence 2 differs in a batch of its own")));
}

TEST_P(CheckBranchTest, CatchesTheUseOfSpareRows) {
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) {
                return x.values() + Sum(Where(RowPositions(x) < 0, x, 0).values(), 0);
              }),
              ElementsAre(HasSubstr("spare rows: row 0")));
  EXPECT_THAT(
      FaultsOf([](const Jagged& x, const Events&) { return x.values() / Sum(Abs(x.values()), 1); }),
      ElementsAre(HasSubstr("spare rows: they are not finite")));
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) {
                AddLoss("size", [&] { return Mean(x.values() * x.values()); });
                return x.values();
              }),
              ElementsAre(HasSubstr("spare rows: a loss")));
}

TEST_P(CheckBranchTest, CatchesACutGradient) {
  EXPECT_THAT(FaultsOf([](const Jagged& x, const Events&) { return x.values().Detach(); }),
              ElementsAre(HasSubstr("gradients: x[")));
}

// A recurrence whose streams take what `spoil` makes of their places.
class BadlyStreamed : public Recurrence {
 public:
  explicit BadlyStreamed(std::function<void(StreamPlaces&)> spoil)
      : Recurrence({.dim = 8}, {.state = 4}), spoil_(std::move(spoil)) {}

  Jagged Continue(const Jagged& x, const BranchCache& cache,
                  const StreamPlaces& places) const override {
    StreamPlaces spoilt = places;
    spoil_(spoilt);
    return Recurrence::Continue(x, cache, spoilt);
  }

 private:
  std::function<void(StreamPlaces&)> spoil_;
};

TEST_P(CheckBranchTest, CatchesAStreamThatStraysFromTheWholeHistory) {
  const auto all = [](const Indices& like, int64_t value) {
    return Indices::Of(std::vector(like.known().size(), value));
  };
  const std::vector<std::function<void(StreamPlaces&)>> spoilers = {
      [&](StreamPlaces& places) { places.starts = all(places.starts, 0); },
      [&](StreamPlaces& places) { places.starts = all(places.starts, 1); },
      [](StreamPlaces& places) { places.provisional = false; },
      [](StreamPlaces& places) { places.provisional = places.provisional || places.single_rows; },
      [](StreamPlaces& places) {
        std::vector<int64_t> in_order(places.slots.known().size());
        std::iota(in_order.begin(), in_order.end(), 0);
        places.slots = Indices::Of(in_order);
      }};
  for (const auto& spoil : spoilers) {
    BadlyStreamed branch(spoil);
    EXPECT_THAT(CheckBranch(branch).failures, ElementsAre(HasSubstr("streams: row")));
  }
}

}  // namespace
}  // namespace reel
