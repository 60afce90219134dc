#include "reel/core/safetensors.h"

#include "reel/tests/support.h"

namespace reel {
namespace {

std::string FileOf(const std::string& header, const std::string& data) {
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header + data;
}

TensorFile Sample() {
  return {.tensors = {{"bytes", Tensor::Of<uint8_t>({1, 2, 3})},
                      {"view", RandomNormal({3, 4}).Columns(1, 3)},
                      {"half", RandomNormal({1, 2, 3}).To(DType::kBF16)},
                      {"scalar", Tensor::Full({}, 2, DType::kF64)},
                      {"empty", Tensor::Empty({0, 5}, DType::kI64)}},
          .metadata = {{"note", "naïve \"text\"\n"}}};
}

TEST(SafetensorsTest, RoundTrips) {
  const ScratchDirectory directory;
  const TensorFile written = Sample();
  ASSERT_EQ(Outcome(WriteSafetensors(directory.Path("file"), written)), "OK");
  const TensorFile read = Must(ReadSafetensors(directory.Path("file")));
  EXPECT_EQ(read.metadata, written.metadata);
  ASSERT_EQ(read.tensors.size(), written.tensors.size());
  for (const auto& [name, tensor] : written.tensors)
    EXPECT_THAT(read.tensors.at(name), IsIdenticalTo(tensor));
}

TEST(SafetensorsTest, ReadsTheFormatAsSpecified) {
  const ScratchDirectory directory;
  const std::string file = FileOf(R"({"a":{"dtype":"I32","shape":[1,2],"data_offsets":[0,8]}}  )",
                                  std::string("\1\0\0\0\0\1\0\0", 8));
  EXPECT_THAT(Must(ReadSafetensors(directory.Write("file", file))).tensors["a"].ToVector<int32_t>(),
              ElementsAre(1, 256));
}

TEST(SafetensorsTest, SaysWhatIsWrongWithAFile) {
  const ScratchDirectory directory;
  const auto outcome = [&](const std::string& header, const std::string& data) {
    return Outcome(ReadSafetensors(directory.Write("file", FileOf(header, data))));
  };
  EXPECT_THAT(outcome(R"({"a":{"dtype":"F8","shape":[],"data_offsets":[0,1]}})", "x"),
              HasSubstr("\"F8\" is not supported"));
  EXPECT_THAT(outcome(R"({"a":{"dtype":"U8","shape":[3],"data_offsets":[0,1]}})", "x"),
              HasSubstr("do not hold u8[3]"));
  EXPECT_THAT(outcome(R"({"a":{"dtype":"U8","shape":[-1],"data_offsets":[0,1]}})", "x"),
              HasSubstr("negative size"));
  EXPECT_THAT(outcome("{}", "x"), HasSubstr("1 bytes belong to no tensor"));
  EXPECT_THAT(outcome(std::string(100'000, '['), ""), HasSubstr("nested too deeply"));
  EXPECT_THAT(outcome(std::string((16 << 20) + 1, ' '), ""), HasSubstr("longer than the limit"));
  EXPECT_THAT(Outcome(ReadSafetensors(directory.Path("absent"))),
              HasSubstr("absent: cannot open: No such file"));
}

TEST(SafetensorsTest, EveryCutIsRefusedAndNoChangedByteThrows) {
  const ScratchDirectory directory;
  ASSERT_EQ(Outcome(WriteSafetensors(directory.Path("file"), Sample())), "OK");
  const std::string whole = Contents(directory.Path("file"));
  Random random(1);
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THAT(Outcome(ReadSafetensors(directory.Write("cut", whole.substr(0, at)))),
                HasSubstr("not a valid"));
    std::string changed = whole;
    changed[at] = static_cast<char>(random.Below(128));
    EXPECT_NO_THROW(ReadSafetensors(directory.Write("changed", changed)).IgnoreError());
  }
}

}  // namespace
}  // namespace reel
