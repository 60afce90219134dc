#include "reel/core/tensor.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "reel/tests/support.h"

namespace reel {
namespace {

Tensor Counting() { return Tensor::Of<float>({0, 1, 2, 3, 4, 5}).Reshape({2, 3}); }

REEL_TEST_ON_EACH_DEVICE(TensorTest);

TEST_P(TensorTest, ViewsShareElementsAndClonesDoNot) {
  const Tensor whole = Counting();
  const Tensor clone = whole.Clone();
  whole.Columns(1, 3).Rows(1, 2).SetZero();
  whole.Columns(0, 1).AddFrom(Tensor::Full({2, 1}, 10, DType::kBF16));
  EXPECT_THAT(whole.ToVector<float>(), ElementsAre(10, 1, 2, 13, 0, 0));
  EXPECT_THAT(clone.Columns(1, 3).ToVector<float>(), ElementsAre(1, 2, 4, 5));
}

TEST_P(TensorTest, CopiesBetweenStridesDtypesAndDevices) {
  const Tensor host = Tensor::Zeros({2, 4}, DType::kF64, Device::Cpu());
  const Tensor half = Tensor::Zeros({2, 3}, DType::kF16);
  half.Columns(0, 2).CopyFrom(Counting().To(Device::Cpu()).Columns(1, 3));
  host.Columns(1, 3).CopyFrom(half.Columns(0, 2));
  EXPECT_THAT(host.ToVector<double>(), ElementsAre(0, 1, 2, 0, 0, 4, 5, 0));
}

TEST_P(TensorTest, CopiesMoreThanAStagingBufferHolds) {
  std::vector<int64_t> values(2'200'000, 1);
  values.back() = 2;
  EXPECT_TRUE(Tensor::Of(values).ToVector<int64_t>() == values);
}

TEST(TensorCpuTest, ThreadsShareTheCopyingAndZeroingOfLongRows) {
  Context context({.device = Device::Cpu(), .threads = 3});
  const ContextScope scope(context);
  constexpr int64_t kRows = 7;
  constexpr int64_t kCols = 10'001;
  std::vector<int32_t> values(kRows * kCols);
  std::iota(values.begin(), values.end(), 1);
  const Tensor copy = Tensor::Of(values).Reshape({kRows, kCols}).Clone();
  EXPECT_TRUE(copy.ToVector<int32_t>() == values);

  copy.Columns(1, kCols).SetZero();
  for (int64_t row = 0; row < kRows; ++row) std::fill_n(&values[row * kCols + 1], kCols - 1, 0);
  EXPECT_TRUE(copy.ToVector<int32_t>() == values);
}

TEST_P(TensorTest, RoundsToNearestEven) {
  const float infinity = std::numeric_limits<float>::infinity();
  EXPECT_THAT(Tensor::Of<float>({257, 259, -0.1F, infinity}).To(DType::kBF16).ToVector<float>(),
              ElementsAre(256, 260, -0.10009765625F, infinity));
  EXPECT_THAT(
      Tensor::Of<float>({2049, 2051, 65519, -65520, 0x1.8p-24F}).To(DType::kF16).ToVector<float>(),
      ElementsAre(2048, 2052, 65504, -infinity, 0x1p-23F));
}

TEST_P(TensorTest, FreshMemoryIsNanWhenChecked) {
  EXPECT_TRUE(std::isnan(Tensor::Empty({}, DType::kF32).Item()));
}

TEST_P(TensorTest, RunningOutOfMemoryLeavesTheLibraryUsable) {
  EXPECT_THROW(Tensor::Empty({int64_t{1} << 55}, DType::kU8), OutOfMemory);
  EXPECT_EQ(Tensor::Full({1}, 3, DType::kF32).Item(), 3);
}

TEST_P(TensorTest, MisuseIsNamed) {
  EXPECT_THAT([] { return Counting().Rows(1, 3); }, Fails("Rows: cannot take [1, 3) of f32[2, 3]"));
  EXPECT_THAT([] { return Counting().Columns(0, 2).Reshape({4}); }, Fails("strided"));
  EXPECT_THAT([] { return Counting().View({{3, 3}, 0, 3}); }, Fails("does not fit the storage"));
  EXPECT_THAT([] { return Counting().To(DType::kI32); }, Fails("cannot copy f32[2, 3]"));
  EXPECT_THAT([] { return Counting().data<double>(); }, Fails("was read as f64"));
  EXPECT_THAT([] { return Tensor().dtype(); }, Fails("before it was given a value"));
  EXPECT_THAT([] { return Shape({2, -1}); }, Fails("negative size"));
  EXPECT_THAT([] { return Shape({int64_t{1} << 40, int64_t{1} << 40}); }, Fails("too large"));
}

TEST_P(TensorTest, BorrowsMemoryWithoutACopy) {
  const Tensor owner = Tensor::Of<float>({1, 2, 3, 4});
  Tensor::Borrow(owner.data<float>(), {2, 2}, GetParam()).Columns(1, 2).SetZero();
  EXPECT_THAT(owner.ToVector<float>(), ElementsAre(1, 0, 3, 0));
  EXPECT_THAT([] { Tensor::Borrow<float>(nullptr, {2}); }, Fails("no memory for f32[2]"));
  const std::shared_ptr<void> odd(owner.storage()->memory, static_cast<char*>(owner.raw()) + 1);
  EXPECT_THAT([&] { Tensor::Wrap(odd, {1}, DType::kF32, GetParam()); }, Fails("not aligned"));
}

TEST(Float16Test, EveryValueSurvivesARoundTrip) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto value = static_cast<float>(std::bit_cast<Float16>(static_cast<uint16_t>(bits)));
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(static_cast<float>(Float16(value))));
    } else {
      ASSERT_EQ(Float16(value).bits, bits);
    }
  }
}

}  // namespace
}  // namespace reel
