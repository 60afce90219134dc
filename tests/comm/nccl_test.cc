// The link between GPUs, with faulty_nccl.cc in NCCL's place.
#include <thread>

#include <dlfcn.h>

#include "reel/comm/link.h"
#include "reel/tests/paths.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

#ifdef REEL_WITH_NCCL

// As a rank does whose kernel never finishes.
void ConnectAndWait() {
  ASSERT_NE(dlopen(FaultyNcclPath().c_str(), RTLD_NOW), nullptr);
  const auto link = Must(internal::ConnectNccl({}, Device::Cpu()));
  std::this_thread::sleep_for(std::chrono::minutes(1));
}

TEST(NcclDeathTest, AFaultOfTheNetworkEndsARankThatIsWaiting) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      ConnectAndWait(), ::testing::ExitedWithCode(1),
      "rank 0: NCCL: an exchange between the GPUs failed: a network error: connection reset");
}

#endif

}  // namespace
}  // namespace reel
