#include "reel/tests/support.h"

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <sstream>

#include <absl/strings/str_replace.h>

#include "reel/tests/paths.h"

namespace reel {

std::string Outcome(const absl::Status& status) {
  return status.ok() ? "OK" : std::string(status.message());
}

ScratchDirectory::ScratchDirectory() {
  std::string pattern = std::filesystem::temp_directory_path() / "reel-test-XXXXXX";
  Require(mkdtemp(pattern.data()) != nullptr, "ScratchDirectory", "cannot create ", pattern);
  path_ = pattern;
}

ScratchDirectory::~ScratchDirectory() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchDirectory::Relative(const std::string& message) const {
  return absl::StrReplaceAll(message, {{Path(""), ""}});
}

std::string ScratchDirectory::Write(std::string_view name, std::string_view contents) const {
  std::ofstream(Path(name), std::ios::binary) << contents;
  return Path(name);
}

// It keeps scripts/test-gpu from passing by a skip of all other tests.
TEST(RequiredCudaTest, IsAvailable) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  if (std::getenv("REEL_REQUIRE_GPU") == nullptr) GTEST_SKIP() << "REEL_REQUIRE_GPU is not set";
  EXPECT_EQ(Device::Cuda().WhyUnavailable(), "");
}

std::string SourcePath(const std::string& relative) { return SourceDirectory() + "/" + relative; }

std::string Contents(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

std::string OnEachDevice::NameOf(const ::testing::TestParamInfo<Device>& info) {
  return info.param.is_cuda() ? "Cuda" : "Cpu";
}

void OnEachDevice::SetUp() {
  REEL_SKIP_WITHOUT(GetParam());
  scope_.emplace(context_.emplace(ContextOptions{.device = GetParam(), .check_memory = true}));
}

int64_t TestShape::live_rows() const {
  return std::accumulate(batch.lengths.begin(), batch.lengths.end(), int64_t{0});
}

std::vector<int> TestShape::IfEmpty(const std::vector<int>& inputs) const {
  return live_rows() == 0 ? inputs : std::vector<int>();
}

std::vector<OpCase> OnEachShape(const std::function<OpCase(const TestShape&)>& make) {
  const std::vector<TestShape> shapes = {
      {"Empty", {{}, 0}, 8},
      {"OneRow", {{1}, 0}, 8},
      {"Odd", {{3, 0, 7, 1}, 2}, 5},
      {"Wide", {{2, 3}, 1}, 283},
      {"Tall", {{70, 0, 1, 130, 5, 5, 64}, 21}, 48},
  };
  std::vector<OpCase> cases;
  for (const TestShape& shape : shapes) {
    OpCase& made = cases.emplace_back(make(shape));
    made.name = shape.name;
    made.batch = shape.batch;
  }
  return cases;
}

std::vector<int64_t> LengthsAtTileEdges(Device device) {
  std::vector<int64_t> lengths;
  for (int64_t edge = 64; edge <= 4096; edge += device.is_cuda() ? 64 : edge) {
    if (device.is_cuda() || edge < 4096) lengths.insert(lengths.end(), {edge - 1, edge, edge + 1});
  }
  if (device.is_cuda()) lengths.push_back(4098);
  lengths.push_back(4099);
  return lengths;
}

std::vector<OpCase>& AllOpCases() {
  static std::vector<OpCase> all;
  return all;
}

std::vector<OpCase> Enlisted(std::vector<OpCase> cases) {
  AllOpCases().insert(AllOpCases().end(), cases.begin(), cases.end());
  return cases;
}

Tensor RowNumbers(int64_t rows) {
  std::vector<float> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Tensor::Of(numbers).Reshape({rows, 1});
}

double SumOver(int64_t count, const std::function<double(int64_t)>& term) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += term(i);
  return sum;
}

}  // namespace reel
