// The loss and the states' gradient. Blocks own rows and sweep the table, with a running softmax;
// sweep.cuh has the tiling. A second launch joins a row's slots, and gathers its targets.
// Candidates are swept in the same way, with their log_q taken off.
#include "reel/ops/internal/mma/online_softmax.cuh"
#include "reel/ops/loss/sampled_kernels.h"
#include "reel/ops/loss/sweep_loops.cuh"

namespace reel::internal {
namespace {

// Of one row in one slot, whose sums are under the weights 2^(logit - shift).
struct alignas(8) PartialSoftmax {
  float shift;
  float total;
};

template <typename Loop>
struct StatesBlock {
  using Shared = Loop::Shared;

  // The notes are the candidates' log_q.
  struct Weigher {
    __device__ void Weigh(int tile, const float* log_q, Fragment& scores) {
      if (const int items = block.loop.panels.swept.rows - tile * kSide; items < kSide) {
        const uint64_t padding = ColumnBits(items, kSide);
        scores.Mask({padding, padding}, -kInfinity<float>);
      }
      if (block.loop.panels.notes != nullptr) {
        scores.ForEach([&](float& score, int, int col) {
          score = fmaf(log_q[col], -block.temperature, score);
        });
      }
      Fragment weights[] = {scores};
      softmax.WeighInPlace(weights);
      scores = weights[0];
    }

    template <typename Sums>
    __device__ void Settle(Sums& sums) const {
      softmax.Decay(sums);
    }

    __device__ void Finish() const {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        block.partials[slot * Loop::kGroupRows + Team() * kSide + Fragment::Row(half)] = {
            softmax.shift(half), softmax.Total(half)};
      }
    }

    const StatesBlock& block;
    int slot;
    OnlineSoftmax<> softmax;
  };

  __device__ void operator()() const {
    loop.Run(DynamicShared<Shared, kSomeGpus>(), [&](const Shares::Part& part) {
      return Weigher{*this, part.slot, OnlineSoftmax(scale)};
    });
  }

  Loop loop;
  float scale;
  float temperature;
  PartialSoftmax* partials;
};

// A weighted sum of item vectors, and the sum of the weights.
struct Mixture {
  Pack vector;
  float weight;
};

// What the sweep leaves for the second launch, in which a thread has one pack of a row.
struct SweptRows {
  // Under the weights 2^(logit - shift).
  __device__ Mixture Expectation(int64_t row, int col, float& shift) const {
    using Sums = Vector<float, Pack::kSize>;
    struct Slot {
      Sums sums;
      PartialSoftmax softmax;
    };
    const auto load = [&](int at) { return Slot{Sums::Load(panels.sums[at] + col), partials[at]}; };
    Mixture sum = {};
    shift = -kInfinity<float>;
    panels.ForEachSlotOf<2>(static_cast<int>(row), load, [&](const Slot& slot) {
      const float both = fmaxf(shift, slot.softmax.shift);
      const float kept = Exp2(shift - both);
      const float added = Exp2(slot.softmax.shift - both);
      sum = {Pack::Generate([&](int i) { return kept * sum.vector[i] + added * slot.sums[i]; }),
             kept * sum.weight + added * slot.softmax.total};
      shift = both;
    });
    return sum;
  }

  SweepPanels panels;
  const PartialSoftmax* partials;
  Pulls* pulls;
  Panel gradient;
};

struct RowFinisher : SweptRows {
  __device__ void operator()(int64_t row, RowLanes /*lanes*/) const {
    const bool inside = RowLanes::first_col() < panels.own.cols;
    const int col = inside ? static_cast<int>(RowLanes::first_col()) : 0;
    const bool leads = threadIdx.x == 0;
    if (row >= panels.own.rows) {
      if (leads) Pulls::Set(pulls, row);
      return;
    }

    const auto state = Chunk::Load(panels.own.At(static_cast<int>(row), col));
    const Mixture targets = Targets(row, col);
    float shift = 0;
    const Mixture expected = Expectation(row, col, shift);
    const float dot = RowLanes::SumInStep(inside ? Pack::Of(state).Dot(targets.vector) : 0);

    // A row without targets may have left out every item, and then has no softmax.
    const bool has_softmax = targets.weight != 0;
    const float row_weight = terms.row_weights[row];
    const float log_sum = has_softmax ? shift + log2f(expected.weight) : 0;
    if (leads) {
      losses[row] = row_weight * (targets.weight * log_sum / kLog2E - scale * dot);
      Pulls::Set(pulls, row, scale * row_weight * targets.weight, log_sum);
    }
    if (!inside || !gradient) return;
    const float share = has_softmax ? targets.weight / expected.weight : 0;
    Chunk::Generate([&](int i) {
      return scale * row_weight * (share * expected.vector[i] - targets.vector[i]);
    }).Store(gradient.At(static_cast<int>(row), col), Reuse::kLikely);
  }

  __device__ Mixture Targets(int64_t row, int col) const {
    struct Target {
      Chunk vector;
      float weight;
    };
    const int32_t* ids = terms.ids[row];
    const float* weights = terms.weights[row];
    const Panel table = panels.swept.From(0, col);
    const auto load = [&](int entry) {
      const bool used = static_cast<uint32_t>(ids[entry]) < static_cast<uint32_t>(table.rows);
      const float weight = weights[entry];
      return Target{Chunk::Load(table.At(used ? ids[entry] : 0, 0)), used ? weight : 0};
    };
    Mixture sum = {};
    const auto add = [&](const Target& target) {
      sum.vector = Pack::Generate(
          [&](int i) { return fmaf(target.vector[i], target.weight, sum.vector[i]); });
      sum.weight += target.weight;
    };
    // Whole batches need no bounds checks.
    constexpr int kBatch = 8;
    int entry = 0;
    for (; entry + kBatch <= terms.ids.cols; entry += kBatch) {
      Target batch[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) batch[i] = load(entry + i);
#pragma unroll
      for (const Target& target : batch) add(target);
    }
    for (; entry < terms.ids.cols; ++entry) add(load(entry));
    return sum;
  }

  float scale;
  LossTerms terms;
  float* losses;
};

struct SampledRowFinisher : SweptRows {
  __device__ void operator()(int64_t row, RowLanes lanes) const {
    const bool inside = RowLanes::first_col() < panels.own.cols;
    const int col = inside ? static_cast<int>(RowLanes::first_col()) : 0;
    const bool leads = threadIdx.x == 0;
    if (row >= panels.own.rows) {
      if (leads) Pulls::Set(pulls, row);
      return;
    }

    float shift = 0;
    const Mixture expected = Expectation(row, col, shift);
    const float log_sum = shift + log2f(expected.weight);
    const float pull = lanes.Sum(leads ? join(row, log_sum / kLog2E) : 0);
    if (leads) Pulls::Set(pulls, row, pull, log_sum);
    if (!inside || !gradient) return;
    (expected.vector * (pull != 0 ? pull / expected.weight : 0))
        .As<BFloat16>()
        .Store(gradient.At(static_cast<int>(row), col), Reuse::kLikely);
  }

  RowJoiner<float> join;
};

// Sweeps the table, and launches the finisher that `make(SweptRows)` returns.
template <typename Make>
void SweepAndFinish(CudaContext& context, const SweptLoss& loss, const Tensor& states_gradient,
                    const Make& make) {
  const auto scale = static_cast<float>(loss.terms.scale);
  const SweepInputs inputs = {loss.states, loss.table, loss.hidden_by_row, loss.terms.log_q, 1};
  WithSweep(context, inputs, [&]<typename Loop>(const Loop& loop) {
    const SweepPanels& panels = loop.panels;
    const Tensor scratch =
        loss.states.EmptyLike({panels.sums.rows, sizeof(PartialSoftmax)}, DType::kU8);
    auto* partials = static_cast<PartialSoftmax*>(scratch.raw());
    LaunchSweep(context, StatesBlock<Loop>{loop, scale, 1 / scale, partials});
    ForEachRow(context, loss.pulls.rows(), loss.states.cols(),
               make(SweptRows{panels, partials, static_cast<Pulls*>(loss.pulls.raw()),
                              Panel(states_gradient)}));
  });
}

}  // namespace

void SweepTable(CudaContext& context, const SweptLoss& loss, const Tensor& losses,
                const Tensor& states_gradient) {
  SweepAndFinish(context, loss, states_gradient, [&](const SweptRows& rows) {
    return RowFinisher{rows, static_cast<float>(loss.terms.scale), loss.terms,
                       losses.data<float>()};
  });
}

void SweepCandidates(CudaContext& context, const SweptLoss& loss, const SampledTargets& targets,
                     const Tensor& states_gradient) {
  SweepAndFinish(context, loss, states_gradient, [&](const SweptRows& rows) {
    return SampledRowFinisher{rows, RowJoiner<float>(targets)};
  });
}

}  // namespace reel::internal
