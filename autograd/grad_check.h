#pragma once

#include <concepts>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "reel/autograd/module.h"
#include "reel/core/jagged.h"

namespace reel {

struct GradCheckOptions {
  // The step of the central differences.
  double step = 1e-5;
  // An element passes within `absolute + relative * |numeric|`.
  double absolute = 1e-7;
  double relative = 1e-5;
  // A tensor with more elements than this has that many checked, chosen at random.
  int64_t most_elements = 512;
  // If positive, each tensor is instead moved as a whole, along this many random directions. That
  // reaches every element in two evaluations a direction, however large the module is.
  int64_t projections = 0;
  uint64_t seed = 1;
  // Tensors whose gradient is meant to be zero throughout. For any other, that is a failure.
  std::vector<std::string> expect_zero;

  // If set, the function also runs there in `precision`, and its output and gradients are compared
  // with those in f64. Parameters are f32, and the inputs have the precision.
  std::optional<Device> device;
  DType precision = DType::kF32;
  // For that, relative to a tensor's largest element. By default 1e-4 in f32, and 3e-2 in bf16.
  std::optional<double> device_tolerance;
};

struct GradCheckResult {
  // A line for each tensor that failed, with the index and both values of its worst element.
  std::vector<std::string> failures;
  int64_t elements_checked = 0;
  // How many tensors were also checked in another dtype than the rest.
  int64_t tensors_mixed = 0;

  bool passed() const { return failures.empty(); }
};

std::ostream& operator<<(std::ostream& out, const GradCheckResult& result);

// Compares the tape's gradients of `function` with central differences, in f64 on the CPU.
//
// `function` reads its arguments through the `variables`' handles. For the length of the call each
// is replaced by a CPU copy, in f64 if it is a float; the originals are put back untouched. The
// output is reduced along a random direction, and dropout draws the same mask every time.
//
// Each float variable then takes a turn in f32 while the others stay f64, which reaches the code
// that converts one dtype to another. A turn ends without a verdict where an op refuses that mix.
GradCheckResult GradCheckFunction(const std::function<Tensor()>& function,
                                  const std::vector<Parameter>& variables,
                                  const GradCheckOptions& options = {});

// The same over a module's parameters as well as `inputs`. The parameters' copies are randomised,
// since a layer that starts at zero would hide the gradients of those before it.
GradCheckResult GradCheckModule(Module& module, const std::function<Tensor()>& function,
                                std::vector<Parameter> inputs,
                                const GradCheckOptions& options = {});

namespace internal {

void AddVariable(int position, Tensor& input, std::vector<Parameter>& variables);

// An input of GradCheck, whose `values` the check replaces by copies of its own.
template <typename Input>
struct CheckedInput {
  explicit CheckedInput(const Input& given) : input(given) {
    if constexpr (std::same_as<decltype(ValuesOf(given)), Tensor>) values = ValuesOf(given);
  }

  Input OnCurrentDevice() const {
    if constexpr (std::same_as<Input, Tensor>) {
      return values;
    } else if constexpr (std::same_as<Input, Jagged>) {
      return input.defined() ? Jagged(values, input.segments().To(CurrentDevice())) : input;
    } else {
      return input.To(CurrentDevice());
    }
  }

  Input input;
  Tensor values;
};

}  // namespace internal

// Checks `module(inputs...)` with respect to its parameters, and to each input that is a Tensor or
// a Jagged of floats. Any other input has a method To(Device). Failures call them "input 0", "input
// 1" and so on.
template <std::derived_from<Module> M, typename... Inputs>
GradCheckResult GradCheck(const GradCheckOptions& options, M& module, const Inputs&... inputs) {
  return [&](internal::CheckedInput<Inputs>... held) {
    std::vector<Parameter> variables;
    [[maybe_unused]] int position = 0;
    (internal::AddVariable(position++, held.values, variables), ...);
    const auto function = [&] { return internal::ValuesOf(module(held.OnCurrentDevice()...)); };
    return GradCheckModule(module, function, variables, options);
  }(internal::CheckedInput(inputs)...);
}

template <std::derived_from<Module> M, typename... Inputs>
GradCheckResult GradCheck(M& module, const Inputs&... inputs) {
  return GradCheck(GradCheckOptions(), module, inputs...);
}

}  // namespace reel
