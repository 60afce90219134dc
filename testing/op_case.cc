#include "reel/testing/op_case.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <utility>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/testing/matchers.h"
#include "reel/testing/random_inputs.h"

namespace reel {
namespace {

constexpr int64_t kNoiseKey = 7;

// Relative to a tensor's largest element. bf16 rounds at 2^-9 and f16 at 2^-12, and an op rounds a
// few times over.
double ToleranceOf(DType dtype) {
  if (dtype == DType::kBF16) return 1.5e-2;
  return dtype == DType::kF16 ? 2e-3 : 2e-5;
}

// Values that bf16 holds exactly, so that every precision starts from the same ones.
Tensor RandomF64(const Shape& shape, double deviation) {
  return RandomNormal(shape, deviation).To(DType::kBF16).To(DType::kF64);
}

// The same values in rows that are spaced apart and start at odd addresses.
Tensor Misaligned(const Tensor& tensor) {
  if (tensor.rank() < 2) return tensor;
  const Tensor wide = tensor.EmptyLike({tensor.rows(), tensor.cols() + 3}, tensor.dtype());
  Tensor view = wide.Columns(1, 1 + tensor.cols()).Reshape(tensor.shape());
  view.CopyFrom(tensor);
  return view;
}

struct Setting {
  Device device;
  DType dtype = DType::kF64;
  bool misaligned = false;
};

// Runs a case forwards and backwards from f64 arguments.
class CaseRunner {
 public:
  explicit CaseRunner(const OpCase& op_case) : case_(op_case), arguments_(ArgumentsFor(op_case)) {
    Context context;  // so that the seed does not depend on the tests before
    const ContextScope scope(context);
    const NoiseScope noise(kNoiseKey);
    seed_ = RandomF64(case_.op(arguments_).shape(), 1);
    SpareRows(seed_).SetZero();
  }

  // The output, and then each input's gradient, on the CPU.
  std::vector<Tensor> Run(Setting setting) const {
    const bool narrow = setting.device.is_cuda() && setting.dtype == DType::kBF16;
    Context context({.device = setting.device,
                     .precision = narrow ? DType::kBF16 : DType::kF32,
                     .check_memory = true});
    const ContextScope scope(context);
    const NoiseScope noise(kNoiseKey);
    Tape tape;
    OpArguments arguments = {.segments = arguments_.segments.To(setting.device)};
    for (size_t i = 0; i < case_.inputs.size(); ++i) {
      const DType dtype = case_.inputs[i].is_weight ? SumType(setting.dtype) : setting.dtype;
      const Tensor input = arguments_[i].To(dtype).To(setting.device);
      tape.Watch(arguments.inputs.emplace_back(setting.misaligned ? Misaligned(input) : input));
    }
    const Tensor output = case_.op(arguments);
    tape.Backward(output, seed_.To(output.dtype()).To(setting.device));
    std::vector<Tensor> results = {output.To(Device::Cpu())};
    for (const Tensor& input : arguments.inputs)
      results.push_back(tape.GradientOf(input).To(Device::Cpu()));
    return results;
  }

  void ExpectMatchesF64(Setting setting) const {
    const std::vector<Tensor> expected = Run({});
    const std::vector<Tensor> actual = Run(setting);
    const std::vector<Tensor> again = Run(setting);
    const double tolerance = ToleranceOf(setting.dtype);
    for (int i = 0; i < std::ssize(expected); ++i) {
      SCOPED_TRACE(Describe(i, setting));
      // A gradient that cancels to zero does so only up to the rounding of its terms.
      const bool cancels = std::ranges::count(case_.zero_gradients, i - 1) > 0;
      EXPECT_THAT(actual[i], IsNear(expected[i], tolerance, cancels ? tolerance : 0));
      EXPECT_THAT(again[i], IsIdenticalTo(actual[i]));
    }
  }

  void ExpectIgnoresSpareRows(Setting setting) {
    const std::vector<Tensor> before = Run(setting);
    for (size_t i = 0; i < case_.inputs.size(); ++i) {
      if (case_.inputs[i].is_weight) continue;
      const Tensor spare = SpareRows(arguments_[i]);
      spare.CopyFrom(RandomF64(spare.shape(), 3));
      EXPECT_THAT(SpareRows(before[i + 1]).ToVector<double>(), ::testing::Each(0.0))
          << "input " << i;
    }
    const std::vector<Tensor> after = Run(setting);
    SpareRows(after[0]).CopyFrom(SpareRows(before[0]));
    for (int i = 0; i < std::ssize(before); ++i)
      EXPECT_THAT(after[i], IsNear(before[i], 0)) << Describe(i, setting);
  }

 private:
  // None, if `tensor` does not have the batch's rows.
  Tensor SpareRows(const Tensor& tensor) const {
    const int64_t rows = arguments_.segments.rows();
    if (tensor.rank() == 0 || tensor.rows() != rows) return tensor.EmptyLike({0}, tensor.dtype());
    return tensor.Rows(rows - case_.batch.spare_rows, rows);
  }

  static std::string Describe(int result, Setting setting) {
    return (result == 0 ? "the output" : "the gradient of input " + std::to_string(result - 1)) +
           (setting.misaligned ? ", misaligned" : "");
  }

  const OpCase& case_;
  OpArguments arguments_;
  Tensor seed_;
};

void ExpectWorks(const OpCase& op_case, Device device, DType dtype) {
  REEL_SKIP_WITHOUT(device);
  CaseRunner runner(op_case);
  runner.ExpectMatchesF64({device, dtype, false});
  runner.ExpectMatchesF64({device, dtype, true});
  if (op_case.batch.spare_rows > 0) runner.ExpectIgnoresSpareRows({device, dtype, false});
}

}  // namespace

OpArguments ArgumentsFor(const OpCase& op_case) {
  Context context({.seed = 1});
  const ContextScope scope(context);
  OpArguments arguments = {.segments = SegmentsOf(op_case.batch.lengths, op_case.batch.spare_rows)};
  for (const OpInput& input : op_case.inputs) {
    std::vector<int64_t> dims = input.dims;
    if (!input.is_weight) dims.insert(dims.begin(), arguments.segments.rows());
    arguments.inputs.push_back(RandomF64(Shape(dims), input.deviation));
  }
  return arguments;
}

OpInput OpInput::Rows(std::vector<int64_t> row_shape, double deviation) {
  return {std::move(row_shape), deviation, false};
}

OpInput OpInput::Weight(std::vector<int64_t> shape, double deviation) {
  return {std::move(shape), deviation, true};
}

double OpArguments::At(size_t input, int64_t row, int64_t col) const {
  const Tensor& tensor = inputs.at(input);
  return tensor.data<double>()[row * tensor.row_stride() + col];
}

int64_t OpArguments::Position(int64_t row) const {
  const std::span offsets = segments.offsets().span<const int64_t>();
  const auto next = std::ranges::upper_bound(offsets, row);
  return next == offsets.end() ? -1 : row - *(next - 1);
}

Tensor Tabulate(int64_t rows, int64_t cols,
                const std::function<double(int64_t, int64_t)>& element) {
  Tensor matrix = Tensor::Empty({rows, cols}, DType::kF64, Device::Cpu());
  const std::span values = matrix.span<double>();
  for (int64_t i = 0; i < matrix.size(); ++i) values[i] = element(i / cols, i % cols);
  return matrix;
}

std::string OpTest::NameOf(const ::testing::TestParamInfo<OpCase>& info) { return info.param.name; }

std::ostream& operator<<(std::ostream& out, const OpCase& op_case) { return out << op_case.name; }

TEST_P(OpTest, MatchesPlainVersion) {
  const OpArguments arguments = ArgumentsFor(GetParam());
  const auto run = [&](const auto& function) {
    const NoiseScope noise(kNoiseKey);
    return function(arguments);
  };
  EXPECT_THAT(run(GetParam().op), IsNear(run(GetParam().plain), 1e-12));
}

TEST_P(OpTest, PassesGradCheck) {
  OpArguments arguments = ArgumentsFor(GetParam());
  // Large cases are there for their tiling, and a sample of their elements shows it.
  GradCheckOptions options = {.step = GetParam().step,
                              .most_elements = arguments.segments.rows() > 50 ? 12 : 200};
  std::vector<Parameter> variables;
  variables.reserve(arguments.inputs.size());
  for (Tensor& input : arguments.inputs)
    variables.push_back({"input " + std::to_string(variables.size()), &input});
  for (const int input : GetParam().zero_gradients)
    options.expect_zero.push_back(variables[input].name);
  EXPECT_THAT(GradCheckFunction([&] { return GetParam().op(arguments); }, variables, options),
              Passes());
}

TEST_P(OpTest, CpuF32) { ExpectWorks(GetParam(), Device::Cpu(), DType::kF32); }
TEST_P(OpTest, CudaF32) { ExpectWorks(GetParam(), Device::Cuda(), DType::kF32); }
TEST_P(OpTest, CudaBf16) { ExpectWorks(GetParam(), Device::Cuda(), DType::kBF16); }

TEST_P(CudaF16OpTest, F16) { ExpectWorks(GetParam(), Device::Cuda(), DType::kF16); }
TEST_P(CpuHalfOpTest, Bf16) { ExpectWorks(GetParam(), Device::Cpu(), DType::kBF16); }
TEST_P(CpuHalfOpTest, F16) { ExpectWorks(GetParam(), Device::Cpu(), DType::kF16); }

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OpTest);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CudaF16OpTest);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CpuHalfOpTest);

}  // namespace reel
