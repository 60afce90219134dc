// What Reel's own tests share, beyond reel::testing.
#pragma once

#include <array>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/testing/matchers.h"
#include "reel/testing/op_case.h"
#include "reel/testing/random_inputs.h"

namespace reel {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// A callable that throws an Error whose message holds `text`.
inline auto Fails(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(HasSubstr(text));
}

// "OK", or the message of the error.
std::string Outcome(const absl::Status& status);
template <typename T>
std::string Outcome(const absl::StatusOr<T>& result) {
  return Outcome(result.status());
}

// The value, or an exception that fails the test with the error's message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  Require(result.ok(), "Must", result.status().message());
  return *std::move(result);
}

// A directory that lasts as long as this object.
class ScratchDirectory {
 public:
  ScratchDirectory();
  ~ScratchDirectory();
  ScratchDirectory(const ScratchDirectory&) = delete;
  ScratchDirectory& operator=(const ScratchDirectory&) = delete;

  std::string Path(std::string_view name) const { return path_ / name; }
  // A message without this directory's path.
  std::string Relative(const std::string& message) const;
  // Returns the file's path.
  std::string Write(std::string_view name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

// Of a file in Reel's own tree.
std::string SourcePath(const std::string& relative);

std::string Contents(const std::string& path);

// Runs each test under a context on the CPU, and again on a GPU, with NaNs in fresh memory.
class OnEachDevice : public ::testing::TestWithParam<Device> {
 public:
  static std::string NameOf(const ::testing::TestParamInfo<Device>& info);

 protected:
  void SetUp() override;

 private:
  std::optional<Context> context_;
  std::optional<ContextScope> scope_;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a class.
#define REEL_TEST_ON_EACH_DEVICE(Suite)                                               \
  class Suite : public OnEachDevice {};                                               \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values(Device::Cpu(), Device::Cuda()), \
                           OnEachDevice::NameOf)
// NOLINTEND(bugprone-macro-parentheses)

// A batch and a width to try an op on.
struct TestShape {
  std::string name;
  BatchShape batch;
  int64_t dim = 0;

  int64_t live_rows() const;
  int64_t rows() const { return live_rows() + batch.spare_rows; }
  // `inputs` if the batch has no live row, and else none: for OpCase::zero_gradients.
  std::vector<int> IfEmpty(const std::vector<int>& inputs) const;
};

// `make(shape)` for an empty batch, one row, odd sizes, and sizes that take several blocks or
// tiles.
std::vector<OpCase> OnEachShape(const std::function<OpCase(const TestShape&)>& make);

// The lengths at and beside each multiple of 64, which is where every kernel's tiles end, and then
// those up to 4,099. Without a GPU they are only those at powers of two, to keep tests quick.
std::vector<int64_t> LengthsAtTileEdges(Device device);

// Every case of this program, once its tests have been set up. Enlisted adds to them.
std::vector<OpCase>& AllOpCases();
std::vector<OpCase> Enlisted(std::vector<OpCase> cases);

#define REEL_TEST_CASES(Name, Suite, cases) \
  INSTANTIATE_TEST_SUITE_P(Name, Suite, ::testing::ValuesIn(Enlisted(cases)), OpTest::NameOf)
#define REEL_TEST_OP(Name, cases)       \
  REEL_TEST_CASES(Name, OpTest, cases); \
  REEL_TEST_CASES(Name, CudaF16OpTest, cases)
#define REEL_TEST_OP_IN_ANY_FLOAT(Name, cases) \
  REEL_TEST_OP(Name, cases);                   \
  REEL_TEST_CASES(Name, CpuHalfOpTest, cases)

// The float dtypes that both devices store.
inline constexpr std::array kStoredFloats = {DType::kF32, DType::kBF16, DType::kF16};

inline double PlainSilu(double x) { return x / (1 + std::exp(-x)); }

// An f32 table, [rows, 1], whose rows hold their own numbers.
Tensor RowNumbers(int64_t rows);

// The sum of `term(i)` over [0, count).
double SumOver(int64_t count, const std::function<double(int64_t)>& term);

}  // namespace reel
