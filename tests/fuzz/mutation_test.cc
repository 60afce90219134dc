// A short, seeded stand-in for scripts/fuzz.
#include "reel/tests/fuzz/targets.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// Changes, inserts, deletes or repeats a little, within the first bytes: a stored file's header.
void Mutate(std::string& bytes, Random& random) {
  constexpr std::string_view kTelling = "019ae.,;:|-+/\"\\{}[]&*# \t\r\n\xe9\xff";
  const int64_t place = random.Below(std::min<int64_t>(std::ssize(bytes), 4000) + 1);
  const std::string other(1, kTelling[random.Below(std::ssize(kTelling))]);
  const int64_t kind = random.Below(6);
  if (kind == 0) bytes.insert(place, other);
  if (kind == 1) bytes.erase(place, 1 + random.Below(8));
  if (kind == 2) bytes.insert(place, bytes.substr(place, random.Below(30)));
  if (kind > 2) bytes.replace(place, 1, other);
}

class MutationTest : public ::testing::TestWithParam<FuzzTarget> {};
INSTANTIATE_TEST_SUITE_P(, MutationTest,
                         ::testing::ValuesIn(FuzzTargets().begin(), FuzzTargets().end()),
                         [](const auto& target) { return target.param.name; });

TEST_P(MutationTest, GivesAResultOrAOneLineError) {
  Random random(1);
  for (const std::string& seed : GetParam().seeds()) {
    EXPECT_TRUE(GetParam().run(seed)) << seed;
    int refused = 0;
    for (int trial = 0; trial < 400; ++trial) {
      std::string bytes = seed;
      for (int64_t edits = random.Below(3); edits >= 0; --edits) Mutate(bytes, random);
      refused += GetParam().run(bytes) ? 0 : 1;
    }
    EXPECT_GT(refused, 0) << seed;
  }
}

}  // namespace
}  // namespace reel
