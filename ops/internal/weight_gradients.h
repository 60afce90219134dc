#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/internal/aside.h"
#include "reel/core/internal/kernel.h"
#include "reel/core/internal/tape_hooks.h"

namespace reel::internal {

// dweight = dsumsᵀ · inputs, and dbias, if it is defined, sums the rows of dsums.
struct WeightGradient {
  Tensor dsums;
  Tensor inputs;
  Tensor dweight;
  Tensor dbias;
  // If defined, the layer makes the kernels that convolve these rows, with up to four taps. Then
  // `dsums` is the gradient of that convolution, and the kernels' own is never stored.
  Jagged convolved;
};

// The gradients of the weights of the layers on one tape, on a GPU in bf16.
//
// A small layer keeps a GPU busy only if its rows are cut into so many parts that adding those up
// costs more than the products. So such layers wait for each other, and share a launch.
// Once the last is there, that runs beside what is left of the backward pass.
class WeightGradients final : public DeferredWork {
 public:
  // As many as a kernel's arguments have room for.
  static constexpr size_t kMostAtOnce = 38;

  // Whether a layer with these parameters can take part, on rows that fit a Panel.
  static bool Suits(const Tensor& weight, const Tensor& bias);

  // Those of `tape`, which then expect one more call of Add.
  static std::shared_ptr<WeightGradients> Of(const Tape& tape);

  // The way of any other layer, on either device.
  static void WriteAtOnce(const Tensor& dsums, const Tensor& inputs, Gradient& dweight,
                          Gradient& dbias);

  // Takes on a layer's `dweight` and `dbias`.
  void Add(const Tensor& dsums, const Tensor& inputs, Gradient& dweight, Gradient& dbias,
           const Jagged& convolved = {});

  void Finish() override;
  void Abandon() noexcept override;

 private:
  void Launch() const;

  std::vector<WeightGradient> layers_;
  int expected_ = 0;
  // Whether `layers_` have been launched.
  std::optional<Aside> aside_;
};

void WriteWeightGradients(CudaContext& context, std::span<const WeightGradient> given);

}  // namespace reel::internal
