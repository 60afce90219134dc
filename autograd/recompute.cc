#include "reel/autograd/recompute.h"

#include <algorithm>
#include <set>

#include <absl/cleanup/cleanup.h>

#include "reel/autograd/tape.h"
#include "reel/autograd/vjp.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/whole.h"

namespace reel::internal {

// One call of a function, which the tape has as a single op.
class Recomputation {
 public:
  using Function = std::function<std::vector<Tensor>()>;

  explicit Recomputation(Function function)
      : function_(std::move(function)),
        device_(CurrentDevice()),
        noise_(Context::Current().noise()),
        random_(Context::Current().random()) {}

  // The first call is recorded and then dropped. That shows what the function reads, and has it
  // choose the same kernels both times.
  static std::vector<Tensor> Run(Function function) {
    Tape* tape = Tape::Innermost();
    if (tape == nullptr) return function();
    const auto self = std::make_shared<Recomputation>(std::move(function));
    std::vector<Tensor> results;
    Tape::Excerpt excerpt = tape->Observe([&] { results = self->function_(); });
    tape->Rewind(excerpt);
    if (excerpt.read.empty()) return results;
    Require(!excerpt.changes_older, kOp,
            "the function changes a tensor that it did not make, so a second call would not repeat "
            "the first");
    self->older_ = std::move(excerpt.older);
    self->inputs_ = WholesOf(std::move(excerpt.read));
    self->seeds_.resize(results.size());

    // An op has one result. So each of the function's leads to a junction, and leaves its gradient
    // there for the op that made the junction, which runs after them all.
    const Tensor junction = Tensor::Zeros({}, DType::kF32, Device::Cpu());
    tape->Append(
        kOp, junction, self->inputs_,
        [self](const Tensor& /*dy*/, std::span<Gradient> slots) { self->Backward(slots); });
    const std::vector<Tensor> wholes = WholesOf(results);
    for (size_t i = 0; i < wholes.size(); ++i) {
      if (!wholes[i].defined() || excerpt.made.erase(wholes[i].storage().get()) == 0) continue;
      Record(kOp, wholes[i], {junction}, [self, i](const Tensor& dy, Gradient& djunction) {
        self->seeds_[i] = dy;
        djunction.Add(Tensor::Zeros({}, DType::kF32, Device::Cpu()));
      });
    }
    return results;
  }

 private:
  static constexpr std::string_view kOp = "Recompute";

  // Each as all of its storage, since that is what the tape keeps a gradient for.
  static std::vector<Tensor> WholesOf(std::vector<Tensor> tensors) {
    for (Tensor& tensor : tensors) {
      if (tensor.defined()) tensor = WholeOf(tensor);
    }
    return tensors;
  }

  std::vector<Tensor> CallAgain() const {
    Context& context = Context::For(device_);
    const ContextScope scope(context);
    const NoiseScope noise(context, noise_);
    const absl::Cleanup restore = [&context, now = std::exchange(context.random(), random_)] {
      context.random() = now;
    };
    std::vector<Tensor> results;
    const Tape::Excerpt excerpt = Tape::Innermost()->Observe([&] { results = function_(); });
    const std::set<std::weak_ptr<const Storage>, std::owner_less<>> again(excerpt.older.begin(),
                                                                          excerpt.older.end());
    Require(std::ranges::all_of(older_, [&](const auto& one) { return again.contains(one); }), kOp,
            "the function did not read the same tensors again; pass them to it as arguments");
    return WholesOf(results);
  }

  void Backward(std::span<Gradient> slots) {
    Pullback pullback([this] { return CallAgain(); }, inputs_);
    const std::unique_ptr<Tape> tape = pullback.Run(std::exchange(seeds_, {}));
    for (size_t i = 0; i < slots.size(); ++i) {
      if (tape->Reached(inputs_[i])) slots[i].Add(tape->GradientOf(inputs_[i]));
    }
  }

  Function function_;
  Device device_;
  Noise noise_;
  Random random_;
  std::vector<Tensor> inputs_;
  std::vector<std::weak_ptr<const Storage>> older_;
  std::vector<Tensor> seeds_;
};

std::vector<Tensor> RecomputeAll(Recomputation::Function function) {
  return Recomputation::Run(std::move(function));
}

}  // namespace reel::internal
