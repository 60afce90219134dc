// Each thread takes its share of the rows through the scores, the softmax and both gradients, in
// blocks of up to 64. It keeps a gradient of the table for itself, so threads meet only at the end.
//
// A block's scores are [items, 64]. That way no product has to transpose the table, and the softmax
// has a row in each lane of a vector. The lanes beyond a short block hold anything, and go nowhere.
#include "reel/ops/loss/blocks_cpu.h"

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "reel/core/context.h"
#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/shared_sum_cpu.h"
#include "reel/ops/loss/row_targets_cpu.h"

namespace reel {
namespace internal {
namespace {

constexpr int64_t kBlockRows = 64;

template <typename T>
using ByRow = std::array<T, kBlockRows>;

double PowerOfTwo(double x) { return std::exp2(x); }

// For x <= 0, in two thirds of the instructions of Exp. It is within three ulps, and gives 0 below
// -126.5.
float PowerOfTwo(float x) {
  constexpr float kLowest = -127.0F;
  constexpr float kRounder = 0x1.8p23F + 127;  // as in Exp, plus the bias of a float's exponent
  const float bounded = x < kLowest ? kLowest : x;
  const float shifted = bounded + kRounder;
  const float r = bounded - (shifted - kRounder);
  // The polynomial of its degree with the least relative error from -1/2 to 1/2.
  const float tail = 5.5507337e-2F + r * (9.6715128e-3F + r * 1.3264727e-3F);
  // NOLINTNEXTLINE(modernize-use-std-numbers): a fitted coefficient, though close to ln(2).
  const float series = 1 + r * (0.69314698F + r * (0.24022242F + r * tail));
  return series * std::bit_cast<float>(std::bit_cast<uint32_t>(shifted) << 23);
}

template <typename T>
ByRow<T> LargestByRow(const T* scores, int64_t items) {
  ByRow<T> largest;
  largest.fill(-kInfinity<T>);
  for (const T* end = scores + items * kBlockRows; scores < end; scores += kBlockRows) {
#pragma omp simd
    for (int64_t i = 0; i < kBlockRows; ++i)
      largest[i] = scores[i] > largest[i] ? scores[i] : largest[i];
  }
  return largest;
}

// Replaces each score by exp(scale * (score - its row's largest)), and returns the rows' sums.
template <typename T>
ByRow<T> ExponentiateByRow(T* scores, int64_t items, T scale, const ByRow<T>& largest) {
  // In runs, since one long sum would round away its small terms.
  constexpr int64_t kRun = 64;
  const T to_base_two = scale * std::numbers::log2e_v<T>;
  ByRow<T> sums = {};
  for (int64_t first = 0; first < items; first += kRun) {
    ByRow<T> run = {};
    for (int64_t item = first; item < std::min(first + kRun, items); ++item) {
      T* values = scores + item * kBlockRows;
#pragma omp simd
      for (int64_t i = 0; i < kBlockRows; ++i) {
        values[i] = PowerOfTwo(to_base_two * (values[i] - largest[i]));
        run[i] += values[i];
      }
    }
    AddScaled(run.data(), T{1}, kBlockRows, sums.data());
  }
  return sums;
}

// The rows up to the last that has a target.
int64_t RowsThatCount(const LossTerms& terms) {
  const auto is_item = [&](int32_t id) { return terms.IsItem(id); };
  int64_t rows = terms.ids.rows;
  while (rows > 0 &&
         std::none_of(terms.ids[rows - 1], terms.ids[rows - 1] + terms.ids.cols, is_item))
    --rows;
  return rows;
}

template <typename T>
class Blocks {
 public:
  explicit Blocks(const BlockedLoss& loss)
      : terms_(loss.terms),
        states_(loss.states),
        table_(loss.table),
        losses_(loss.losses.data<T>()),
        dstates_(loss.states_gradient) {}

  int64_t ScratchSize() const { return kBlockRows * (table_.rows + table_.cols); }

  // Overwrites `dtable` with the gradient from `rows`, unless it is null.
  void Run(RowRange rows, T* scratch, HostBlock<T> dtable) const {
    for (int64_t begin = rows.begin; begin < rows.end; begin += kBlockRows) {
      const RowRange block = {begin, std::min(begin + kBlockRows, rows.end)};
      RunBlock(block, scratch, dtable, begin > rows.begin);
    }
  }

 private:
  void RunBlock(RowRange rows, T* scratch, HostBlock<T> dtable, bool add) const {
    const int64_t items = table_.rows;
    const int64_t dim = table_.cols;
    const HostBlock<const T> table = {table_.data, table_.stride};
    T* scores = scratch;
    HostGemm({items, rows.size(), dim}, table, {states_[rows.begin], states_.stride, true},
             {scores, kBlockRows}, false);

    const ByRow<T> factors = Differentiate(rows, scores);
    if (dstates_.data != nullptr) {
      HostGemm({rows.size(), dim, items}, {scores, kBlockRows, true}, table,
               {dstates_[rows.begin], dstates_.stride}, false);
      for (int64_t i = 0; i < rows.size(); ++i) Rescale(dstates_[rows.begin + i], dim, factors[i]);
    }
    if (dtable.data != nullptr) {
      T* scaled = scratch + items * kBlockRows;
      for (int64_t i = 0; i < rows.size(); ++i)
        CopyScaled(states_[rows.begin + i], factors[i], dim, scaled + i * dim);
      HostGemm({items, dim, rows.size()}, {scores, kBlockRows}, {scaled, dim}, dtable, add);
    }
  }

  // Writes the losses, and turns the scores into their gradient but for the factors it returns.
  ByRow<T> Differentiate(RowRange rows, T* scores) const {
    const auto scale = static_cast<T>(terms_.scale);
    ByRow<RowTargets<T, kBlockRows>> targets;
    for (int64_t i = 0; i < rows.size(); ++i) targets[i] = {terms_, rows.begin + i, scores + i};
    const ByRow<T> largest = LargestByRow(scores, table_.rows);
    const ByRow<T> partitions = ExponentiateByRow(scores, table_.rows, scale, largest);
    ByRow<T> factors = {};
    for (int64_t i = 0; i < rows.size(); ++i) {
      losses_[rows.begin + i] = targets[i].Loss(scale * largest[i] + std::log(partitions[i]));
      factors[i] = targets[i].Differentiate(partitions[i]);
    }
    return factors;
  }

  const LossTerms& terms_;
  Matrix<const T> states_;
  Matrix<const T> table_;
  T* losses_;
  Matrix<T> dstates_;
};

// A block's scores, and the table's gradient.
int64_t ValuesOfShare(int64_t items, int64_t dim) { return items * (kBlockRows + dim); }

bool FitsBlocks(Device device, int64_t items, int64_t dim) {
  constexpr int64_t kMostValues = int64_t{1} << 21;
  return !device.is_cuda() && dim > 0 && ValuesOfShare(items, dim) <= kMostValues;
}

const CpuContext& ContextOfCpu() {
  return static_cast<CpuContext&>(Context::For(Device::Cpu()).backend());
}

}  // namespace

bool SuitsBlocks(const Tensor& states, const LossTerms& terms) {
  return FitsBlocks(states.device(), terms.items, states.cols());
}

void DifferentiateByBlocks(const BlockedLoss& loss) {
  const CpuContext& context = ContextOfCpu();
  const int64_t rows = RowsThatCount(loss.terms);
  for (const Tensor& by_row : {loss.losses, loss.states_gradient}) {
    if (by_row.defined()) by_row.Rows(rows, by_row.rows()).SetZero();
  }
  if (rows == 0) {
    if (loss.table_gradient.defined()) loss.table_gradient.SetZero();
    return;
  }
  const HostGemmThreads threads(context);
  WithFloatType(loss.states.dtype(), [&]<typename T>() {
    const Blocks<T> blocks(loss);
    const SharedSum<T> dtable(context, loss.table_gradient, CeilDiv(rows, kBlockRows));
    const int64_t shares = dtable.shares();
    const Tensor scratch = loss.states.EmptyLike({shares, blocks.ScratchSize()}, DTypeOf<T>());
    const Matrix<T> by_share(scratch);
    ParallelFor(context, shares, kBlockRows * loss.table.rows(), [&](int64_t share) {
      blocks.Run(EvenPart(rows, shares, share), by_share[share], dtable[share]);
    });
    dtable.Finish();
  });
}

}  // namespace internal

int64_t BytesOfScoreBlocks(int64_t rows, int64_t items, int64_t dim) {
  if (rows == 0 || !internal::FitsBlocks(CurrentDevice(), items, dim)) return 0;
  const int64_t shares =
      SharesOfSum(internal::ContextOfCpu(), internal::CeilDiv(rows, internal::kBlockRows));
  // The first share's gradient is the result.
  return SizeOf(DType::kF32) * (shares * internal::ValuesOfShare(items, dim) - items * dim);
}

}  // namespace reel
