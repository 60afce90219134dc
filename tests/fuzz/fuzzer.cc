// libFuzzer's way in. scripts/fuzz names the target, and a directory for its seeds, in the
// environment.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "reel/core/error.h"
#include "reel/tests/fuzz/targets.h"

namespace reel {
namespace {

std::string Setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread
  Require(value != nullptr, "reel_fuzzer", name, " is not set");
  return value;
}

const FuzzTarget& ChosenTarget() {
  static const std::string name = Setting("REEL_FUZZ_TARGET");
  const auto target = std::ranges::find(FuzzTargets(), name, &FuzzTarget::name);
  Require(target != FuzzTargets().end(), "reel_fuzzer", "no target is named ", name);
  return *target;
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const std::filesystem::path corpus = Setting("REEL_FUZZ_CORPUS");
  int number = 0;
  for (const std::string& seed : ChosenTarget().seeds())
    std::ofstream(corpus / ("seed" + std::to_string(++number)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  ChosenTarget().run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

}  // namespace reel
