// The paths of the scatter behind every lookup's gradient. The terms are small whole numbers, whose
// sums are exact in any order.
#include "reel/ops/embedding/embedding.h"
#include "reel/ops/position/position.h"
#include "reel/tests/support.h"

namespace reel {
namespace {

// From -3 to 3.
double Term(int64_t row, int64_t col) {
  return static_cast<double>((row * row % 101 + 3 * col) % 7 - 3);
}

Tensor Terms(int64_t rows, int64_t cols, DType dtype) {
  return Tabulate(rows, cols, Term).To(dtype).To(CurrentDevice());
}

// The table whose rows sum the terms that have their id. Each list has an id for each row.
Tensor PlainSums(const Shape& table, const std::vector<std::vector<int32_t>>& lists) {
  const int64_t cols = table[1];
  std::vector<double> sums(table.size());
  for (const std::vector<int32_t>& ids : lists) {
    for (int64_t row = 0; row < std::ssize(ids); ++row) {
      for (int64_t col = 0; col < cols && ids[row] >= 0; ++col)
        sums[ids[row] * cols + col] += Term(row, col);
    }
  }
  return Tabulate(table[0], cols, [&](int64_t id, int64_t col) { return sums[id * cols + col]; });
}

// A third of the rows have the last id, some go nowhere, and the rest come singly or in pairs.
std::vector<int32_t> SkewedIds(int64_t rows, int64_t count) {
  std::vector<int32_t> ids(rows);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t id = row % 3 == 0 ? count - 1 : row / 2 * 7919 % count;
    ids[row] = row % 11 == 5 ? -1 : static_cast<int32_t>(id);
  }
  return ids;
}

// A batch for AddTimestampPositions, whose times come in bursts and sometimes go backwards.
class TimedBatch {
 public:
  TimedBatch(const std::vector<int64_t>& lengths, int64_t spare_rows, TimestampOptions options)
      : segments_(SegmentsOf(lengths, spare_rows)), options_(options), spare_rows_(spare_rows) {
    std::vector<int64_t> times(segments_.rows());
    int64_t now = 0;
    for (int64_t row = 0; row < std::ssize(times); ++row)
      times[row] = now += row % 7 == 0 ? row * 104'729 % 3'000'000 - 9'000 : row % 3;
    times_ = {Tensor::Of(times)};
  }

  Tensor Add(const Tensor& x, const Tensor& positions, const Tensor& buckets) const {
    return AddTimestampPositions({x, segments_}, times_, positions, buckets, options_).values();
  }

  Tensor Rows(int64_t cols) const { return Terms(segments_.rows(), cols, DType::kBF16); }

  // What the forward pass takes from each table, for a table of so many `positions`.
  std::vector<int32_t> PositionIds(int64_t positions) const {
    return Ids(RowNumbers(positions), Tensor::Zeros({buckets(), 1}, DType::kF32));
  }
  std::vector<int32_t> TimeIds() const {
    return Ids(Tensor::Zeros({1, 1}, DType::kF32), RowNumbers(buckets()));
  }

  int64_t buckets() const { return options_.time.buckets + 1; }

 private:
  std::vector<int32_t> Ids(const Tensor& positions, const Tensor& buckets) const {
    const std::vector<float> found =
        Add(Tensor::Zeros({segments_.rows(), 1}, DType::kF32), positions, buckets)
            .ToVector<float>();
    std::vector<int32_t> ids(found.begin(), found.end() - spare_rows_);
    ids.resize(found.size(), -1);
    return ids;
  }

  Segments segments_;
  TimestampOptions options_;
  int64_t spare_rows_;
  EventTimes times_;
};

// Some are empty.
std::vector<int64_t> MixedLengths(int64_t sequences, int64_t longest) {
  std::vector<int64_t> lengths(sequences);
  for (int64_t b = 0; b < sequences; ++b) lengths[b] = (b + 1) * 7919 % (longest + 1);
  return lengths;
}

void ExpectGradients(const TimedBatch& batch, int64_t position_rows, int64_t cols) {
  const Tensor positions = Tensor::Zeros({position_rows, cols}, DType::kF32);
  const Tensor buckets = Tensor::Zeros({batch.buckets(), cols}, DType::kF32);
  const Tensor x = batch.Rows(cols);
  const Tensor by_position = PlainSums(positions.shape(), {batch.PositionIds(position_rows)});
  const Tensor by_time = PlainSums(buckets.shape(), {batch.TimeIds()});
  Tape tape;
  tape.Watch(positions);
  tape.Watch(buckets);
  tape.Backward(batch.Add(x, positions, buckets), x);
  EXPECT_THAT(tape.GradientOf(positions), IsNear(by_position, 0)) << x << " into " << positions;
  EXPECT_THAT(tape.GradientOf(buckets), IsNear(by_time, 0)) << x << " into " << buckets;
}

REEL_TEST_ON_EACH_DEVICE(ScatterTest);

TEST_P(ScatterTest, SumsRowsOfAnyWidthAndAlignment) {
  // On a GPU a table of more than 16,384 rows needs a sort.
  const std::vector<Shape> tables = {{3, 1},     {700, 7},    {200, 50},   {3, 136},
                                     {700, 520}, {16'384, 8}, {16'385, 6}, {16'385, 8}};
  for (const DType dtype : kStoredFloats) {
    if (dtype != DType::kF32 && !GetParam().is_cuda()) continue;
    for (const Shape& table : tables) {
      const std::vector<int32_t> ids = SkewedIds(1300, table[0]);
      EXPECT_THAT(ScatterAdd(Terms(1300, table[1], dtype), Tensor::Of(ids), table[0]),
                  IsNear(PlainSums(table, {ids}).To(dtype), 0))
          << table << " of " << dtype;
    }
  }
}

TEST_P(ScatterTest, SumsByPositionAndTimeFromEitherEnd) {
  for (const TimeAnchor anchor : {TimeAnchor::kLast, TimeAnchor::kPrevious}) {
    const TimedBatch batch(MixedLengths(70, 60), 300, {anchor});
    // All rows share the last position, or some do, or the last positions have none.
    for (const int64_t positions : {1, 20, 100}) ExpectGradients(batch, positions, 136);
    ExpectGradients({MixedLengths(40, 2), 0, {anchor}}, 1, 8);
    ExpectGradients({{700}, 0, {anchor}}, 600, 50);
  }
}

TEST_P(ScatterTest, SumsByPositionAndTimeWhereOneNeedsASort) {
  ExpectGradients({MixedLengths(2100, 3), 5, {}}, 4, 8);
  ExpectGradients({MixedLengths(30, 60), 5, {.time = {.scale = 30, .buckets = 20'000}}}, 60, 8);
}

TEST_P(ScatterTest, SumsByPositionAndTimeOverMoreThanAThousandTiles) {
  // The last position and the last bucket are in most tiles. A GPU prefetches rows of over 32 MiB.
  const int64_t cols = GetParam().is_cuda() ? 64 : 1;
  ExpectGradients({MixedLengths(1100, 500), 0, {.time = {.buckets = 300}}}, 100, cols);
}

TEST_P(ScatterTest, AddsToTablesThatServeSeveralTimes) {
  const TimedBatch batch(MixedLengths(70, 60), 3, {.time = {.buckets = 99}});
  const Tensor a = Tensor::Zeros({100, 8}, DType::kF32);
  const Tensor b = Tensor::Zeros({100, 8}, DType::kF32);
  const Tensor x = batch.Rows(8);
  const std::vector<int32_t> positions = batch.PositionIds(100);
  const std::vector<int32_t> times = batch.TimeIds();
  Tape tape;
  tape.Watch(a);
  tape.Watch(b);
  tape.Backward(batch.Add(batch.Add(batch.Add(x, a, b), b, b), a, a), x);
  EXPECT_THAT(tape.GradientOf(a), IsNear(PlainSums(a.shape(), {positions, positions, times}), 0));
  EXPECT_THAT(tape.GradientOf(b), IsNear(PlainSums(b.shape(), {times, positions, times}), 0));
}

}  // namespace
}  // namespace reel
