// The softmax's weights for wide vectors, from which cuBLASLt then computes both gradients.
//
// A wide product stores 2^(logit - shift) in bf16, and sums each row. That format has the range of
// f32, so a row's shift need not be near its largest logit, which nobody knows yet. A first launch
// takes it from one of the row's targets. A last one adds up the sums, and takes the targets off
// their weights. Bound by the tensor cores from a dim of 1,024 on, and below by the exponentials.
#include "reel/ops/internal/mma/activations.cuh"
#include "reel/ops/internal/mma/wide_product.cuh"
#include "reel/ops/loss/sampled_kernels.h"

namespace reel::internal {
namespace {

// In base 2, as are all logits here. The target's weight is 2^-kMargin, and a row's may add up to
// 2^kMargin. If they do not, its loss is over 83, and it is weighed again.
constexpr float kMargin = 60;
// The shift of a row that asks for nothing, which makes its weights zero.
constexpr float kIdle = kInfinity<float>;

struct StoredRows {
  StoredRows(const StoredLoss& loss, const Tensor& scratch)
      : terms(loss.terms),
        first_row(loss.first_row),
        scale(static_cast<float>(loss.terms.scale) * kLog2E),
        states(loss.states),
        table(loss.table),
        weights(loss.weights),
        hidden(loss.hidden_by_row),
        shifts(scratch.data<float>()),
        totals(scratch.Rows(1, scratch.rows())) {}

  // Of the columns from `col` on, in steps of `step`.
  __device__ float Score(int row, int item, int col = 0, int step = Pack::kSize) const {
    float sum = 0;
#pragma unroll 4
    for (; col < states.cols; col += step)
      sum += Pack::Of(Chunk::Load(states.At(row, col)))
                 .Dot(Pack::Of(Chunk::Load(table.At(item, col))));
    return sum;
  }

  LossTerms terms;
  int64_t first_row;
  float scale;
  Panel states, table, weights;
  Matrix<const int64_t> hidden;
  float* shifts;
  // For each strip of items and each row.
  Matrix<float> totals;
};

// `targets` are those of `terms`, or with `scores` those of a sampled softmax.
struct ShiftChooser : StoredRows {
  __device__ void operator()(int64_t row, RowLanes lanes) const {
    const int64_t at = first_row + row;
    int entry = 0;
    while (entry < targets.ids.cols &&
           (!targets.IsItem(targets.ids[at][entry]) || targets.weights[at][entry] == 0))
      ++entry;
    float shift = kIdle;
    if (entry < targets.ids.cols && targets.row_weights[at] != 0) {
      const float score = scores.data != nullptr
                              ? scores[at][entry]
                              : lanes.Sum(Score(static_cast<int>(row), targets.ids[at][entry],
                                                static_cast<int>(RowLanes::first_col()),
                                                static_cast<int>(blockDim.x) * Pack::kSize));
      shift = scale * score + kMargin;
    }
    if (threadIdx.x == 0) shifts[row] = shift;
  }

  LossTerms targets;
  Matrix<const float> scores;
};

struct WeightWriter : WideWork {
  // Stretches are whole tiles of this height, which also suits the products that follow.
  static constexpr int kRows = 128;

  // A warp holds the shifts of a tile's rows, two neighbours of every 64 in each thread.
  __device__ auto Weigher(WideCorner corner) const {
    constexpr int kPairs = kRows / kSide;
    std::array<float2, kPairs> shifts;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int row = corner.row + i * kSide + 2 * Lane();
      const int last = rows.states.rows - 1;
      shifts[i] = {rows.shifts[std::min(row, last)], rows.shifts[std::min(row + 1, last)]};
    }
    return [=, this, log_q = OutputTerms(rows.terms.log_q, corner.col, rows.table.rows)](
               int group, Pack& sums) {
      const int holder = group % kGroups * 4 + Lane() % 4;
      const float mine[] = {__shfl_sync(kWholeWarp, shifts[group / kGroups].x, holder),
                            __shfl_sync(kWholeWarp, shifts[group / kGroups].y, holder)};
      sums = Pack::Generate([&](int i) {
        return Exp2(fmaf(log_q[i], -kLog2E, fmaf(sums[i], rows.scale, -mine[i % 2])));
      });
    };
  }

  __device__ void StartMarks(WideCorner corner, int count, WideRow* results) const {
    if (rows.hidden.data == nullptr) return;
    constexpr int kSharers = 2 * kTeamThreads / (kWideCols / kSide);
    const auto word = static_cast<int>(threadIdx.x / kSharers);
    if (corner.col / kSide + word >= rows.hidden.rows) return;
    const int64_t* words = rows.hidden[corner.col / kSide + word] + corner.row;
    count = std::min(count, rows.states.rows - corner.row);
#pragma unroll 1
    for (auto row = static_cast<int>(threadIdx.x % kSharers); row < count; row += kSharers)
      StartCopyOf(results[row].marks[word], words + row);
  }

  __device__ void operator()(const WideShare& share, uint64_t /*key*/, const WideRow& row) const {
    const auto* marks = reinterpret_cast<const uint8_t*>(row.marks);
    const unsigned counted = rows.hidden.data != nullptr ? ~0U : 0;
    WideShare::Chunks chunks = share.Load(row.values);
    WideShare::ForEach([&](int i) {
      const unsigned beyond = __funnelshift_lc(0, ~0U, rows.table.rows - share.Col(i));
      chunks[i].ZeroWhere(beyond | (marks[share.Offset(i) / Pack::kSize] & counted));
    });
    share.Store(rows.weights, chunks);
    const float total = share.Sum([&](int i) { return Pack::Of(chunks[i]).Sum(); });
    if (share.leads())
      rows.totals[static_cast<unsigned>(share.begin()) / kWideCols][share.row()] = total;
  }

  StoredRows rows;
};

struct StoredFinisher : StoredRows {
  // A row's weights are 2^(logit - shift), and add up to `total`.
  struct Softmax {
    float shift;
    float total;
  };

  // The threads of a row take turns at anything that it has several of.
  __device__ static int Mine() { return static_cast<int>(threadIdx.x); }
  __device__ static int Step() { return static_cast<int>(blockDim.x); }

  __device__ float Logit(int row, int item) const {
    return scale * Score(row, item) - (terms.log_q != nullptr ? kLog2E * terms.log_q[item] : 0);
  }

  __device__ float Weight(int row, int item) const { return Widen(*weights.At(row, item)); }
  __device__ void SetWeight(int row, int item, float weight) const {
    weights.At(row, item)->bits = static_cast<uint16_t>(NarrowPair<BFloat16>(weight, 0));
  }

  __device__ Softmax SoftmaxOf(int row, RowLanes lanes) const {
    float total = 0;
    for (int strip = Mine(); strip < totals.rows; strip += Step()) total += totals[strip][row];
    total = lanes.Sum(total);
    return total > exp2f(kMargin) ? WeighAgain(row, lanes) : Softmax{shifts[row], total};
  }

  __device__ Softmax WeighAgain(int row, RowLanes lanes) const {
    const auto logit = [&](int item) {
      const bool is_hidden =
          hidden.data != nullptr && (hidden[item / kSide][row] >> item % kSide & 1) != 0;
      return is_hidden ? -kInfinity<float> : Logit(row, item);
    };
    float peak = -kInfinity<float>;
    for (int item = Mine(); item < table.rows; item += Step()) peak = fmaxf(peak, logit(item));
    peak = LaneReduce(peak, Maximum(), Step(), lanes.mask());
    float total = 0;
    for (int item = Mine(); item < table.rows; item += Step()) {
      SetWeight(row, item, Exp2(logit(item) - peak));
      total += Weight(row, item);
    }
    __syncwarp(lanes.mask());
    return {peak, lanes.Sum(total)};
  }

  __device__ void SetFactor(int row, float factor) const {
    if (Mine() == 0) factors[row] = factor;
    if (!scaled_states) return;
#pragma unroll 4
    for (int col = Mine() * Pack::kSize; col < states.cols; col += Step() * Pack::kSize) {
      (Pack::Of(Chunk::Load(states.At(row, col))) * factor)
          .As<BFloat16>()
          .Store(scaled_states.At(row, col), Reuse::kLikely);
    }
  }

  float* factors;
  Panel scaled_states;
};

struct StoredItemsFinisher : StoredFinisher {
  __device__ void operator()(int64_t tile_row, RowLanes lanes) const {
    constexpr float kLeastExact = 0x1p-120F;
    // Stands in for weights that cancel, and leaves nothing of the softmax that bf16 would keep.
    constexpr float kNextToNothing = 0x1p-30F;
    const auto row = static_cast<int>(tile_row);
    const int32_t* ids = terms.ids[first_row + row];
    const float* shares = terms.weights[first_row + row];
    const auto entries = static_cast<int>(terms.ids.cols);
    const auto [shift, total] = SoftmaxOf(row, lanes);
    const bool is_idle = shift == kIdle;

    float loss = 0;
    float asked = 0;
    for (int entry = Mine(); !is_idle && entry < entries; entry += Step()) {
      if (!terms.IsItem(ids[entry])) continue;
      const float weight = Weight(row, ids[entry]);
      loss += shares[entry] * (weight >= kLeastExact && weight >= total * kLeastExact
                                   ? log2f(total / weight)
                                   : log2f(total) + shift - Logit(row, ids[entry]));
      asked += shares[entry];
    }
    const float row_weight = terms.row_weights[first_row + row];
    loss = lanes.Sum(loss);
    if (Mine() == 0) losses[row] = row_weight * loss / kLog2E;
    asked = lanes.Sum(asked);
    if (asked == 0) asked = kNextToNothing;
    __syncwarp(lanes.mask());

    for (int entry = Mine(); !is_idle && entry < entries; entry += Step()) {
      const int32_t id = ids[entry];
      bool is_first = terms.IsItem(id);
      float share = 0;
#pragma unroll 6
      for (int other = 0; other < entries; ++other) {
        share += ids[other] == id ? shares[other] : 0;
        is_first &= other >= entry || ids[other] != id;
      }
      if (is_first) SetWeight(row, id, Weight(row, id) - share / asked * total);
    }
    SetFactor(row, is_idle ? 0 : static_cast<float>(terms.scale) * row_weight * asked / total);
  }

  float* losses;
};

struct StoredCandidatesFinisher : StoredFinisher {
  __device__ void operator()(int64_t tile_row, RowLanes lanes) const {
    const auto row = static_cast<int>(tile_row);
    const auto [shift, total] = SoftmaxOf(row, lanes);
    const float log_rest = total == 0 ? -kInfinity<float> : (shift + log2f(total)) / kLog2E;
    const float pull = lanes.Sum(Mine() == 0 ? join(first_row + row, log_rest) : 0);
    SetFactor(row, total == 0 ? 0 : pull / total);
  }

  RowJoiner<float> join;
};

// Writes the weights, and launches the finisher that `make(StoredFinisher)` returns.
template <typename Make>
void WeighAndFinish(CudaContext& context, const StoredLoss& loss, const LossTerms& targets,
                    const Tensor& scores, const Make& make) {
  const int64_t count = loss.states.rows();
  const Tensor scratch =
      loss.states.EmptyLike({1 + CeilDiv(loss.table.rows(), kWideCols), count}, DType::kF32);
  const StoredRows rows(loss, scratch);
  // Both small launches are bound by latency, and gain by having all rows at work at once.
  const int64_t lanes = std::max<int64_t>(512 * context.multiprocessors() / count, 8);
  ForEachRowWith(context, count, scores.defined() ? 1 : lanes,
                 ShiftChooser{rows, targets, Matrix<const float>(scores)});
  WideProduct<kTransposed, WeightWriter>::Launch(context, loss.states, loss.table, {{}, rows});
  ForEachRowWith(context, count, lanes,
                 make(StoredFinisher{rows, loss.factors.data<float>(), Panel(loss.scaled_states)}));
}

}  // namespace

void WeighItems(CudaContext& context, const StoredLoss& loss) {
  WeighAndFinish(context, loss, loss.terms, {}, [&](const StoredFinisher& finisher) {
    return StoredItemsFinisher{finisher, loss.losses.data<float>()};
  });
}

void WeighCandidates(CudaContext& context, const StoredLoss& loss, const SampledTargets& targets) {
  WeighAndFinish(context, loss, targets.terms, targets.slopes, [&](const StoredFinisher& finisher) {
    return StoredCandidatesFinisher{finisher, RowJoiner<float>(targets)};
  });
}

void ApplyFactors(CudaContext& context, const StoredLoss& loss, const Tensor& rows) {
  const Panel panel(rows);
  const float* factors = loss.factors.data<float>();
  ForEachPack(context, Extent(rows), [=] __device__(int64_t row, int64_t col) {
    BFloat16* chunk = panel.At(static_cast<int>(row), static_cast<int>(col));
    (Pack::Of(Chunk::Load(chunk)) * factors[row]).As<BFloat16>().Store(chunk, Reuse::kLikely);
  });
}

}  // namespace reel::internal
