// Prints a line of JSON for the device, and one for each case.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <iterator>
#include <optional>
#include <string_view>

#include <absl/strings/str_format.h>

#include "reel/benchmarks/matrix_cases.h"
#include "reel/benchmarks/op_cases.h"
#include "reel/benchmarks/stream_cases.h"
#include "reel/core/context.h"

namespace reel::bench {
namespace {

constexpr std::string_view kUsage = R"(usage: reel_bench [FILTER]
       reel_bench [cpu/](stream | lists | labels) [MODEL_FILE]

Times the cases whose names start with FILTER, such as conv or conv_step/B1_. They run on a GPU in
bf16, unless FILTER starts with f32/, f16/, cpu/ (f32), cpu/bf16/ or cpu/f16/. The cases of the
loss and of attention take no prefix. Those under scale/ rank 10 million items, in bf16.

`stream` times serving event by event, `lists` a denied item, and `labels` a ranking head, on a GPU
or on one core.
)";
constexpr int kExitBadUsage = 2;
constexpr std::string_view kScale = "scale/";

// The cases on one device and in one dtype.
struct Suite {
  std::string_view prefix;
  bool on_gpu;
  DType dtype;
};

// The first whose prefix a filter has is the one that runs.
constexpr std::array<Suite, 7> kSuites = {{{"cpu/bf16/", false, DType::kBF16},
                                           {"cpu/f16/", false, DType::kF16},
                                           {"cpu/", false, DType::kF32},
                                           {"f32/", true, DType::kF32},
                                           {"f16/", true, DType::kF16},
                                           {kScale, true, DType::kBF16},
                                           {"", true, DType::kBF16}}};

bool IsServing(std::string_view filter) {
  if (filter.starts_with("cpu/")) filter.remove_prefix(4);
  return filter == "stream" || filter == "lists" || filter == "labels";
}

int RunServing(const std::string& filter, const char* model) {
  auto time = filter.ends_with("stream") ? TimeStreams : TimeRanking;
  if (filter.ends_with("lists")) time = TimeLists;
  for (const auto& [name, us, floor, events] :
       time(filter.starts_with("cpu/") ? Device::Cpu() : Device::Cuda(), model)) {
    std::cout
        << absl::StrFormat(
               R"({"case": "%s/%s", "us": %.2f, "floor_us": %.2f, "events_per_second": %.0f})",
               filter, name, us, floor, 1e6 * static_cast<double>(events) / us)
        << '\n';
  }
  return EXIT_SUCCESS;
}

int Run(std::string_view filter) {
  const Suite& suite = *std::ranges::find_if(
      kSuites, [&](const Suite& candidate) { return filter.starts_with(candidate.prefix); });
  std::vector<Case> cases = suite.prefix == kScale ? RankingCases() : OpCases(suite.dtype);
  if (suite.prefix.empty()) std::ranges::move(MatrixCases(), std::back_inserter(cases));
  std::erase_if(cases, [&](const Case& candidate) {
    return !candidate.name.starts_with(filter.substr(suite.prefix.size()));
  });
  if (cases.empty()) {
    std::cerr << "reel_bench: no case starts with " << filter << "\n\n" << kUsage;
    return kExitBadUsage;
  }
  const Device device = suite.on_gpu ? Device::Cuda() : Device::Cpu();
  if (!device.available()) {
    std::cerr << "reel_bench: " << device.WhyUnavailable() << "; `reel_bench cpu/` needs none\n";
    return EXIT_FAILURE;
  }

  Context context({.device = device});
  const ContextScope scope(context);
  const double copy_rate = CopyRate();
  std::cout << absl::StrFormat(R"({"card": "%s", "copy_GBps": %.1f})", context.Describe(),
                               copy_rate / 1e3)
            << '\n'
            << std::flush;
  // Measured when first needed, since it heats the card for the cases that follow.
  std::optional<double> matrix_rate;
  for (const Case& timed : cases) {
    context.ReleaseCachedMemory();
    const Measurement measured = Measure(timed);
    double floor = static_cast<double>(timed.bytes) / copy_rate;
    if (timed.flops > 0) {
      if (!matrix_rate) matrix_rate = MatrixRate();
      floor = std::max(floor, static_cast<double>(timed.flops) / *matrix_rate);
    }
    std::cout << absl::StrFormat(R"({"case": "%s%s", "us": %.2f, "floor_us": %.2f, "bytes": %d, )"
                                 R"("flops": %d, "peak_bytes": %d})",
                                 std::string(suite.prefix), timed.name, measured.microseconds,
                                 floor, timed.bytes, timed.flops, measured.peak_bytes)
              << '\n'
              << std::flush;
  }
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace reel::bench

int main(int argc, char** argv) {
  using reel::bench::kUsage;
  const std::string_view filter = argc > 1 ? argv[1] : "";
  if (filter == "--help" || filter == "-h") {
    std::cout << kUsage;
    return EXIT_SUCCESS;
  }
  if (argc > (reel::bench::IsServing(filter) ? 3 : 2)) {
    std::cerr << kUsage;
    return reel::bench::kExitBadUsage;
  }
  try {
    if (reel::bench::IsServing(filter))
      return reel::bench::RunServing(argv[1], argc > 2 ? argv[2] : "");
    return reel::bench::Run(filter);
  } catch (const std::exception& error) {
    std::cerr << "reel_bench: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
}
