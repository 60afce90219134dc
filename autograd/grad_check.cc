#include "reel/autograd/grad_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <iterator>
#include <limits>
#include <numeric>
#include <ostream>
#include <utility>

#include <absl/strings/str_join.h>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/status.h"

namespace reel {
namespace {

using internal::Text;

// Gives variables other values until the end of the scope.
class Substitution {
 public:
  Substitution() = default;
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;
  ~Substitution() {
    for (; !originals_.empty(); originals_.pop_back()) {
      *originals_.back().first = std::move(originals_.back().second);
    }
  }

  void Replace(Tensor* variable, Tensor value) {
    originals_.emplace_back(variable, std::exchange(*variable, std::move(value)));
  }

 private:
  std::vector<std::pair<Tensor*, Tensor>> originals_;
};

bool IsFloatTensor(const Tensor& tensor) { return tensor.defined() && IsFloat(tensor.dtype()); }

Tensor RandomF64(const Shape& shape, double deviation, Random& random) {
  Tensor tensor = Tensor::Empty(shape, DType::kF64, Device::Cpu());
  for (double& value : tensor.span<double>()) value = deviation * random.Normal();
  return tensor;
}

std::string IndexText(const Shape& shape, int64_t element) {
  std::vector<int64_t> index(shape.rank());
  for (int axis = shape.rank() - 1; axis >= 0; element /= shape[axis--]) {
    index[axis] = element % shape[axis];
  }
  return "[" + absl::StrJoin(index, ", ") + "]";
}

// The element at which two values are furthest apart, of those that are too far.
class WorstElement {
 public:
  void Consider(int64_t element, double actual, double expected, double tolerance) {
    const double excess = actual == expected ? 0 : std::abs(actual - expected) / tolerance;
    if (excess <= excess_ || std::isnan(excess_)) return;
    excess_ = excess;
    element_ = element;
    actual_ = actual;
    expected_ = expected;
  }

  // Empty if there is none.
  std::string Describe(std::string_view name, const Shape& shape, std::string_view actual_is,
                       std::string_view expected_is) const {
    if (element_ < 0) return "";
    return Text(std::setprecision(9), name, IndexText(shape, element_), ": ", actual_is, " ",
                actual_, ", ", expected_is, " ", expected_);
  }

 private:
  // In multiples of the tolerance.
  double excess_ = 1;
  int64_t element_ = -1;
  double actual_ = 0;
  double expected_ = 0;
};

// A step along some consecutive elements of a tensor.
struct Move {
  int64_t first = 0;
  std::span<const double> by;
};

// Checks a function whose float variables are f64, under a context on the CPU.
class Checker {
 public:
  Checker(const std::function<Tensor()>& function, const GradCheckOptions& options)
      : function_(function), options_(options), random_(RandomBits(options.seed, 0)) {}

  // The first `inputs` variables are inputs, and the rest parameters.
  GradCheckResult Run(const std::vector<Parameter>& variables, size_t inputs) {
    std::ranges::copy_if(variables, std::back_inserter(floats_), [](const Parameter& variable) {
      return !variable.frozen && IsFloatTensor(*variable.value);
    });
    if (floats_.empty()) return {.failures = {"there is no float input or parameter to check"}};
    const std::vector<Tensor> gradients = Differentiate();
    for (size_t i = 0; i < floats_.size(); ++i) Compare(floats_[i], gradients[i]);
    if (result_.passed() && floats_.size() > 1) CompareMixed();
    if (options_.device) CompareOn(*options_.device, variables, inputs);
    return result_;
  }

 private:
  Tensor Evaluate() const {
    const NoiseScope noise(static_cast<int64_t>(options_.seed));
    return function_();
  }

  // The gradient of each float variable, and then the output. The first call draws the direction.
  std::vector<Tensor> Differentiate() {
    Tape tape;
    for (const Parameter& variable : floats_) tape.Watch(*variable.value);
    const Tensor output = Evaluate();
    if (!direction_.defined()) {
      Require(output.dtype() == DType::kF64, "GradCheck",
              "f64 inputs must give an f64 output, got ", output);
      direction_ = RandomF64(output.shape(), 1, random_).To(DType::kBF16).To(DType::kF64);
    }
    const bool recorded = Tape::Recording({output}) != nullptr;
    if (recorded) tape.Backward(output, direction_.To(output.dtype()).To(output.device()));
    std::vector<Tensor> results;
    results.reserve(floats_.size() + 1);
    for (const Parameter& variable : floats_) {
      const Tensor& value = *variable.value;
      results.push_back(recorded ? tape.GradientOf(value)
                                 : Tensor::Zeros(value.shape(), value.dtype()));
    }
    results.push_back(output);
    return results;
  }

  // Subtracts before summing, so that outputs that the move does not reach add no rounding error.
  double Slope(const Tensor& variable, Move move) const {
    const std::span values = variable.span<double>().subspan(move.first, move.by.size());
    const std::vector<double> original(values.begin(), values.end());
    const auto evaluate_at = [&](double step) {
      for (size_t i = 0; i < values.size(); ++i) values[i] = original[i] + step * move.by[i];
      return Evaluate().ToVector<double>();
    };
    const std::vector<double> above = evaluate_at(options_.step);
    const std::vector<double> below = evaluate_at(-options_.step);
    std::ranges::copy(original, values.begin());
    const std::span direction = direction_.span<const double>();
    double rise = 0;
    for (size_t i = 0; i < direction.size(); ++i) rise += (above[i] - below[i]) * direction[i];
    return rise / (2 * options_.step);
  }

  double ToleranceAt(double numeric) const {
    return options_.absolute + options_.relative * std::abs(numeric);
  }

  std::vector<int64_t> SampleElements(int64_t size) {
    std::vector<int64_t> elements(size);
    std::iota(elements.begin(), elements.end(), 0);
    if (size > options_.most_elements) {
      random_.Shuffle(std::span(elements));
      elements.resize(options_.most_elements);
    }
    result_.elements_checked += std::ssize(elements);
    return elements;
  }

  // The element behind the first projection that disagrees, found by halving that.
  std::vector<int64_t> SuspectElements(const Tensor& variable, std::span<const double> taped) {
    result_.elements_checked += variable.size();
    // NaNs are the worst of errors.
    const auto error_of = [&](Move move) {
      const double projected =
          std::transform_reduce(move.by.begin(), move.by.end(), taped.begin() + move.first, 0.0);
      const double error = std::abs(projected - Slope(variable, move));
      return std::isnan(error) ? std::numeric_limits<double>::infinity() : error;
    };
    const double weight = 1 / std::sqrt(static_cast<double>(taped.size()));
    const double usual_slope =
        weight * std::sqrt(std::transform_reduce(taped.begin(), taped.end(), taped.begin(), 0.0));
    std::vector<double> by(taped.size());
    for (int64_t projection = 0; projection < options_.projections && !by.empty(); ++projection) {
      std::ranges::generate(by, [&] { return random_.Below(2) == 0 ? weight : -weight; });
      Move move = {0, by};
      if (std::isfinite(usual_slope) && error_of(move) <= ToleranceAt(usual_slope)) continue;
      while (move.by.size() > 1) {
        const size_t half = move.by.size() / 2;
        const Move left = {move.first, move.by.first(half)};
        const Move right = {move.first + std::ssize(left.by), move.by.subspan(half)};
        move = error_of(left) >= error_of(right) ? left : right;
      }
      return {move.first};
    }
    return {};
  }

  void Compare(const Parameter& variable, const Tensor& gradient) {
    constexpr std::array kUnit = {1.0};
    const std::vector<double> taped = gradient.ToVector<double>();
    WorstElement worst;
    for (const int64_t element : options_.projections > 0 ? SuspectElements(*variable.value, taped)
                                                          : SampleElements(gradient.size())) {
      const double numeric = Slope(*variable.value, {element, kUnit});
      worst.Consider(element, taped[element], numeric, ToleranceAt(numeric));
    }
    std::string failure = worst.Describe(variable.name, gradient.shape(), "the tape gives",
                                         "finite differences give");
    if (failure.empty() && !taped.empty()) failure = CheckZeros(variable.name, taped);
    if (!failure.empty()) result_.failures.push_back(failure);
  }

  bool ExpectsZero(const std::string& name) const {
    return std::ranges::count(options_.expect_zero, name) > 0;
  }

  std::string CheckZeros(const std::string& name, const std::vector<double>& gradient) const {
    const bool zero =
        std::ranges::all_of(gradient, [&](double g) { return std::abs(g) <= options_.absolute; });
    if (zero == ExpectsZero(name)) return "";
    return name + (zero
                       ? ": the gradient is zero throughout; list it in expect_zero if it should be"
                       : ": the gradient was expected to be zero, but is not");
  }

  // The results in f64, from values that `dtype` holds exactly.
  std::vector<Tensor> RoundedTo(DType dtype) {
    for (const Parameter& variable : floats_) variable.value->CopyFrom(variable.value->To(dtype));
    return Differentiate();
  }

  void CompareMixed() {
    constexpr double kTolerance = 1e-3;
    const std::vector<Tensor> expected = RoundedTo(DType::kF32);
    for (const Parameter& variable : floats_) {
      Substitution substitution;
      substitution.Replace(variable.value, variable.value->To(DType::kF32));
      try {
        Evaluate();
      } catch (const Error&) {
        continue;  // The CPU's ops take one dtype, so this variable meets one unconverted.
      }
      ++result_.tensors_mixed;
      CompareAll(Differentiate(), expected, "with only " + variable.name + " in f32, it is",
                 kTolerance);
    }
  }

  void CompareOn(Device device, const std::vector<Parameter>& variables, size_t inputs) {
    const std::vector<Tensor> expected = RoundedTo(options_.precision);

    Context context({.device = device, .precision = options_.precision, .check_memory = true});
    const ContextScope scope(context);
    Substitution substitution;
    for (size_t i = 0; i < variables.size(); ++i) {
      Tensor value = *variables[i].value;
      if (IsFloatTensor(value)) value = value.To(i < inputs ? options_.precision : DType::kF32);
      substitution.Replace(variables[i].value, value.To(device));
    }
    CompareAll(Differentiate(), expected, Text(options_.precision, " on ", device, " gives"),
               options_.device_tolerance.value_or(options_.precision == DType::kF32 ? 1e-4 : 3e-2));
  }

  void CompareAll(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                  const std::string& actual_is, double relative) {
    for (size_t i = 0; i < actual.size(); ++i) {
      CompareWithF64(i < floats_.size() ? floats_[i].name : "the output", actual[i], expected[i],
                     actual_is, relative);
    }
  }

  void CompareWithF64(const std::string& name, const Tensor& actual, const Tensor& expected,
                      std::string_view actual_is, double relative) {
    Require(actual.shape() == expected.shape(), "GradCheck", name, " is ", actual, " but also ",
            expected);
    const std::vector<double> found = actual.ToVector<double>();
    const std::vector<double> wanted = expected.ToVector<double>();
    // A gradient that cancels to zero does so only up to the rounding of its terms.
    double scale = ExpectsZero(name) ? 1 : 0;
    for (const double value : wanted) scale = std::max(scale, std::abs(value));
    const double tolerance = scale * relative;
    WorstElement worst;
    for (int64_t i = 0; i < actual.size(); ++i) worst.Consider(i, found[i], wanted[i], tolerance);
    const std::string failure = worst.Describe(name, actual.shape(), actual_is, "f64 gives");
    if (!failure.empty()) result_.failures.push_back(failure);
  }

  const std::function<Tensor()>& function_;
  const GradCheckOptions& options_;
  // Not keyed by the seed itself, from which the inputs may have been drawn too.
  Random random_;
  std::vector<Parameter> floats_;
  Tensor direction_;
  GradCheckResult result_;
};

GradCheckResult Check(const std::function<Tensor()>& function,
                      const std::vector<Parameter>& variables, size_t inputs,
                      const GradCheckOptions& options) {
  Require(options.step > 0 && options.most_elements > 0 && options.projections >= 0, "GradCheck",
          "step and most_elements must be positive, and projections not negative");
  Context context({.check_memory = true});
  const ContextScope scope(context);
  Substitution substitution;
  for (const Parameter& variable : variables) {
    if (!variable.value->defined()) continue;
    const Tensor copy = variable.value->Detach().To(Device::Cpu()).Clone();
    substitution.Replace(variable.value, IsFloatTensor(copy) ? copy.To(DType::kF64) : copy);
  }
  return Checker(function, options).Run(variables, inputs);
}

}  // namespace

GradCheckResult GradCheckFunction(const std::function<Tensor()>& function,
                                  const std::vector<Parameter>& variables,
                                  const GradCheckOptions& options) {
  return Check(function, variables, variables.size(), options);
}

GradCheckResult GradCheckModule(Module& module, const std::function<Tensor()>& function,
                                std::vector<Parameter> inputs, const GradCheckOptions& options) {
  const size_t count = inputs.size();
  Random random(MixBits(options.seed));
  Substitution substitution;
  for (const Parameter& parameter : module.Parameters()) {
    const Shape shape = parameter.value->shape();
    // Scaled to keep activations near 1, so that no nonlinearity saturates.
    const double deviation = 1 / std::sqrt(static_cast<double>(std::max<int64_t>(shape.cols(), 1)));
    if (!parameter.frozen)
      substitution.Replace(parameter.value, RandomF64(shape, deviation, random));
    inputs.push_back(parameter);
  }
  return Check(function, inputs, count, options);
}

std::ostream& operator<<(std::ostream& out, const GradCheckResult& result) {
  if (result.passed()) return out << "passed on " << result.elements_checked << " elements";
  return out << absl::StrJoin(result.failures, "\n");
}

namespace internal {

void AddVariable(int position, Tensor& input, std::vector<Parameter>& variables) {
  variables.push_back({Text("input ", position), &input});
}

}  // namespace internal
}  // namespace reel
