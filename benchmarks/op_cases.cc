#include "reel/benchmarks/op_cases.h"

#include <array>
#include <cmath>
#include <memory>
#include <numeric>
#include <optional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "reel/autograd/tape.h"
#include "reel/benchmarks/inputs.h"
#include "reel/core/context.h"
#include "reel/ops/conv/conv.h"
#include "reel/ops/position/position.h"
#include "reel/ops/top_targets/top_targets.h"

namespace reel::bench {
namespace {

// An op, bound to its inputs.
struct Bound {
  std::vector<Tensor> differentiable;
  std::function<Tensor()> forward;
};

Call Backward(const Bound& op) {
  struct Pass {
    std::optional<Tape> tape;
    Tensor out;
  };
  const auto pass = std::make_shared<Pass>();
  const Tensor example = op.forward();
  return {.prepare =
              [=] {
                Tape& tape = pass->tape.emplace();
                for (const Tensor& input : op.differentiable) tape.Watch(input);
                pass->out = op.forward();
              },
          .run =
              [pass, seed = RandomTensor(example.shape(), example.dtype())] {
                pass->tape->Backward(pass->out, seed);
                pass->tape.reset();
              }};
}

// Calls `make` when its result is first wanted, so that the copies of a case can share inputs.
template <typename Make>
auto Once(const Make& make) {
  return [make, made = std::make_shared<std::optional<decltype(make())>>()] {
    return *made ? **made : made->emplace(make());
  };
}

struct JaggedShape {
  std::vector<int64_t> Lengths() const { return JaggedLengths(batch, longest); }

  int64_t Elements() const {
    const std::vector<int64_t> lengths = Lengths();
    return std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) * dim;
  }

  const char* name;
  int64_t batch;
  int64_t longest;
  int64_t dim;
};

class CaseList {
 public:
  explicit CaseList(DType dtype) : dtype_(dtype) {}

  std::vector<Case> Take() && { return std::move(cases_); }

  void AddTopTargets(int64_t batch, int64_t steps, int64_t vocab, int64_t window) {
    const DType dtype = dtype_ == DType::kF32 ? DType::kF32 : DType::kF16;
    const auto make = [=]() -> Call {
      // Keeping the output stops the next call from writing the same memory.
      return {.run = [=, tokens = RandomTokens({batch, steps + window}, vocab),
                      kept = std::make_shared<Tensor>()] {
        *kept = DenseTopTargets(tokens, {.vocab = vocab, .window = window}, dtype);
      }};
    };
    cases_.push_back({absl::StrFormat("top_targets/B%d_T%d_V%d_W%d", batch, steps, vocab, window),
                      Bytes(batch * steps * vocab), make});
  }

  void AddConvStep(int64_t batch, int64_t dim, int64_t width) {
    const auto make = [=, dtype = dtype_]() -> Call {
      const Tensor x = RandomTensor({batch, dim}, dtype);
      const Tensor kernels = RandomTensor({batch, dim, width}, dtype);
      const ConvCache cache = {RandomTensor({batch, dim, width}, dtype)};
      return {.run = [=] { DynamicConvolveStep(x, kernels, cache); }};
    };
    cases_.push_back({absl::StrFormat("conv_step/B%d_D%d_W%d", batch, dim, width),
                      Bytes(batch * dim * (2 + 3 * width)), make});
  }

  void AddConv(int64_t batch, int64_t steps, int64_t dim) {
    constexpr int64_t kWidth = 4;
    const int64_t rows = batch * steps;
    AddPasses("conv", absl::StrFormat("B%d_T%d_D%d_W%d", batch, steps, dim, kWidth),
              rows * dim * (2 + kWidth), rows * dim * (3 + 2 * kWidth), [=, dtype = dtype_] {
                const Jagged x(RandomTensor({rows, dim}, dtype),
                               Segments::FromLengths(std::vector(batch, steps)));
                const Tensor kernels = RandomTensor({rows, dim, kWidth}, dtype);
                return Bound{{x.values(), kernels},
                             [=] { return DynamicConvolve(x, kernels).values(); }};
              });
  }

  void AddPosition(const JaggedShape& shape) {
    struct Shared {
      Segments segments;
      Tensor table;
      Indices high_inds;
    };
    const auto shared = Once([=, dtype = dtype_] {
      std::vector<int64_t> high_inds = shape.Lengths();
      for (int64_t& high : high_inds) high = std::min(high, shape.longest - 1);
      return Shared{Segments::FromLengths(shape.Lengths()),
                    RandomTensor({shape.longest, shape.dim}, dtype), Indices::Of(high_inds)};
    });
    AddPasses(
        "position", shape.name, 2 * shape.Elements(), 2 * shape.Elements(), [=, dtype = dtype_] {
          const Shared in = shared();
          const Jagged x(RandomTensor({in.segments.rows(), shape.dim}, dtype), in.segments);
          const double scale = std::sqrt(static_cast<double>(shape.dim));
          return Bound{{x.values(), in.table},
                       [=] { return AddPositions(x, in.table, scale, in.high_inds).values(); }};
        });
  }

  void AddTimestamp(const JaggedShape& shape) {
    struct Shared {
      Segments segments;
      Tensor positions;
      Tensor buckets;
      Tensor times;
    };
    const auto shared = Once([=] {
      return Shared{Segments::FromLengths(shape.Lengths()),
                    RandomTensor({shape.longest, shape.dim}, DType::kF32),
                    RandomTensor({TimeBuckets().buckets + 1, shape.dim}, DType::kF32),
                    RisingTimes(shape.Elements() / shape.dim)};
    });
    AddPasses("timestamp", shape.name, 2 * shape.Elements(), shape.Elements(), [=, dtype = dtype_] {
      const Shared in = shared();
      const Jagged x(RandomTensor({in.segments.rows(), shape.dim}, dtype), in.segments);
      return Bound{{x.values(), in.positions, in.buckets}, [=] {
                     return AddTimestampPositions(x, {in.times}, in.positions, in.buckets).values();
                   }};
    });
  }

 private:
  int64_t Bytes(int64_t elements) const { return elements * SizeOf(dtype_); }

  void AddPasses(const char* op, const std::string& name, int64_t forward_elements,
                 int64_t backward_elements, const std::function<Bound()>& bind) {
    cases_.push_back({absl::StrCat(op, "_fwd/", name), Bytes(forward_elements),
                      [=] { return Call{.run = bind().forward}; }});
    cases_.push_back({absl::StrCat(op, "_bwd/", name), Bytes(backward_elements),
                      [=] { return Backward(bind()); }});
  }

  DType dtype_;
  std::vector<Case> cases_;
};

}  // namespace

std::vector<Case> OpCases(DType dtype) {
  constexpr std::array<JaggedShape, 3> kJagged = {
      {{"small", 128, 200, 64}, {"medium", 512, 1024, 256}, {"long", 32, 8192, 512}}};
  CaseList cases(dtype);
  cases.AddTopTargets(128, 200, 3706, 16);
  cases.AddTopTargets(1, 2048, 32000, 2048);
  cases.AddTopTargets(8, 4096, 32000, 4096);
  for (const int64_t batch : {1, 256, 8192}) cases.AddConvStep(batch, 2048, 4);
  cases.AddConvStep(8192, 2048, 3);
  cases.AddConv(128, 200, 64);
  cases.AddConv(32, 2048, 1024);
  for (const JaggedShape& shape : kJagged) cases.AddPosition(shape);
  for (const JaggedShape& shape : kJagged) cases.AddTimestamp(shape);
  return std::move(cases).Take();
}

}  // namespace reel::bench
