// One definition of a test case that serves every check of an op:
//
//   INSTANTIATE_TEST_SUITE_P(Square, OpTest, ::testing::Values(OpCase{...}), OpTest::NameOf);
//
// Each case is then compared with its plain version, run through GradCheck, and run in f32 on the
// CPU and in f32 and bf16 on a GPU against its own f64 results. Those runs use an allocator that
// hands out NaNs, must repeat bit for bit, are made on strided and unaligned inputs too, and must
// ignore spare rows. The same cases serve CudaF16OpTest and CpuHalfOpTest, for an op that takes
// those dtypes.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "reel/autograd/grad_check.h"
#include "reel/core/jagged.h"

namespace reel {

// A float input of a case, filled with normal values.
struct OpInput {
  // A row for each row of the batch, in the precision under test.
  static OpInput Rows(std::vector<int64_t> row_shape, double deviation = 1);
  // A parameter, which stays f32 beside 16-bit rows.
  static OpInput Weight(std::vector<int64_t> shape, double deviation = 1);

  std::vector<int64_t> dims;
  double deviation = 1;
  bool is_weight = false;
};

// A case's inputs, on the current device.
struct OpArguments {
  const Tensor& operator[](size_t input) const { return inputs.at(input); }
  Jagged Sequences(size_t input) const { return {inputs.at(input), segments}; }

  // For plain versions, whose inputs are f64 on the CPU.
  double At(size_t input, int64_t row, int64_t col = 0) const;
  // How far `row` is from the start of its sequence, or -1 if it is spare.
  int64_t Position(int64_t row) const;

  std::vector<Tensor> inputs;
  Segments segments;
};

struct BatchShape {
  std::vector<int64_t> lengths;
  int64_t spare_rows = 0;
};

struct OpCase {
  std::string name;
  BatchShape batch;
  std::vector<OpInput> inputs;
  // Runs inside a NoiseScope. Integer arguments are the function's own to make.
  std::function<Tensor(const OpArguments&)> op;
  // The same in f64 and in the plainest loops.
  std::function<Tensor(const OpArguments&)> plain;
  // The inputs whose gradient is zero throughout.
  std::vector<int> zero_gradients;
  // That of the gradient check. A sum of thousands of terms needs a larger one, or its rounding
  // drowns the difference.
  double step = GradCheckOptions().step;
};

// Those that its tests start from: f64 on the CPU, and the same in every call.
OpArguments ArgumentsFor(const OpCase& op_case);

// The f64 matrix whose elements are `element(row, col)`.
Tensor Tabulate(int64_t rows, int64_t cols, const std::function<double(int64_t, int64_t)>& element);

class OpTest : public ::testing::TestWithParam<OpCase> {
 public:
  static std::string NameOf(const ::testing::TestParamInfo<OpCase>& info);
};

// f16 on a GPU.
class CudaF16OpTest : public OpTest {};
// bf16 and f16 on the CPU.
class CpuHalfOpTest : public OpTest {};

std::ostream& operator<<(std::ostream& out, const OpCase& op_case);

}  // namespace reel
