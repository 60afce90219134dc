// Attention in plain f32 arithmetic, for f32 tensors.
//
// Up to a warp holds one head of one row, a pack to a thread, and walks the rows that it meets one
// by one. Bound by the latency of that walk.
#include "reel/core/internal/launch.cuh"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

static_assert(kMaxHeadDim <= kWarpSize * Pack::kSize);

// One thread's pack of one head, in any row of a tensor.
class HeadPacks {
 public:
  __device__ HeadPacks(const FloatMatrix& matrix, int64_t head, int64_t head_dim)
      : head_(matrix.Columns(head * head_dim, head_dim)) {}

  __device__ Pack operator[](int64_t row) const { return head_.Load(row, RowLanes::first_col()); }
  __device__ void Store(int64_t row, const Pack& pack) const {
    head_.Store(row, RowLanes::first_col(), pack);
  }

 private:
  FloatMatrix head_;
};

struct Pass : AttentionView<FloatMatrix, int64_t> {
  using AttentionView::AttentionView;

  __device__ float Kept(int64_t task, int64_t query, int64_t key) const {
    return dropout.on() ? dropout.Of(task % heads)(query, key) : 1;
  }

  __device__ HeadPacks Head(const FloatMatrix& matrix, int64_t task) const {
    return {matrix, task % heads, head_dim};
  }

  __device__ static float Dot(RowLanes lanes, const Pack& a, const Pack& b) {
    return lanes.Sum((a * b).Sum());
  }
};

struct Forward : Pass {
  __device__ void operator()(int64_t task, RowLanes lanes) const {
    const int64_t row = task / heads;
    const Pack query = Head(q, task)[row];
    const HeadPacks keys = Head(k, task);
    const HeadPacks values = Head(v, task);
    Pack sum = {};
    float peak = -kInfinity<float>;
    float total = 0;
    sight.ForEachMet(kQuery, row, [&](int64_t key) {
      const float score = Dot(lanes, query, keys[key]) + bias.Term(row, key);
      const float kept = Kept(task, row, key);
      if (!softmax) {
        sum += values[key] * (kept * scale * SiluValue(score));
        return;
      }
      const float new_peak = fmaxf(peak, scale * score);
      const float decay = Exp(peak - new_peak);
      const float weight = Exp(scale * score - new_peak);
      sum = sum * decay + values[key] * (kept * weight);
      total = total * decay + weight;
      peak = new_peak;
    });
    if (softmax && sight.segments().Owner(row) >= 0) {
      sum = sum * (1 / total);
      if (threadIdx.x == 0) log_sums[row][task % heads] = peak + logf(total);
    }
    Head(out, task).Store(row, sum);
  }
};

// A task differentiates its row twice: as a query, against the keys before it, and as a key.
struct Backward : Pass {
  __device__ PairTerms<float> Pair(int64_t task, RowLanes lanes, int64_t query, int64_t key) const {
    const Pack incoming = Head(dout, task)[query];
    const float score =
        Dot(lanes, Head(q, task)[query], Head(k, task)[key]) + bias.Term(query, key);
    const float kept = Kept(task, query, key);
    const float dweight = kept * Dot(lanes, incoming, Head(v, task)[key]);
    const PairTerms<float> pair =
        softmax ? Differentiate<AttentionKind::kSoftmax>(
                      score, dweight, scale,
                      {log_sums[query][task % heads], Dot(lanes, incoming, Head(out, task)[query])})
                : Differentiate<AttentionKind::kHstu>(score, dweight, scale, {});
    return {kept * pair.weight, pair.dscore};
  }

  // One thread owns these sums, so their order is fixed. Atomics only spare it the wait for a load.
  __device__ void AddToBins(int64_t task, int64_t query, int64_t key, float dscore) const {
    const float term = bias.factor() * dscore;
    atomicAdd(&dbins_by_task[task][bias.DistanceBin(query, key)], term);
    if (bias.has_times()) atomicAdd(&dbins_by_task[task][bias.TimeBin(query, key)], term);
  }

  __device__ void operator()(int64_t task, RowLanes lanes) const {
    const int64_t row = task / heads;
    Pack dquery = {};
    sight.ForEachMet(kQuery, row, [&](int64_t key) {
      const float dscore = Pair(task, lanes, row, key).dscore;
      dquery += Head(k, task)[key] * dscore;
      if (bias.defined() && threadIdx.x == 0) AddToBins(task, row, key, dscore);
    });
    Head(dq, task).Store(row, dquery);

    Pack dkey = {};
    Pack dvalue = {};
    sight.ForEachMet(kKey, row, [&](int64_t query) {
      const PairTerms<float> pair = Pair(task, lanes, query, row);
      dkey += Head(q, task)[query] * pair.dscore;
      dvalue += Head(dout, task)[query] * pair.weight;
    });
    Head(dk, task).Store(row, dkey);
    Head(dv, task).Store(row, dvalue);
  }

  FloatMatrix dout;
  FloatMatrix dq;
  FloatMatrix dk;
  FloatMatrix dv;
  Matrix<float> dbins_by_task;
};

}  // namespace

template void ForEachIndex(CudaContext&, int64_t, const QueryPlacer&);

void AttendScalar(CudaContext& context, const Attention& attention) {
  ForEachRow(context, attention.log_sums.size(), attention.head_dim, Forward{Pass(attention)});
}

void AttendBackwardScalar(CudaContext& context, const Attention& attention,
                          const AttentionGradients& gradients) {
  const Pass pass(attention);
  const int64_t tasks = attention.log_sums.size();
  const Tensor dbins_by_task =
      Tensor::Zeros({tasks, pass.bias.bins()}, DType::kF32, attention.q.device());
  ForEachRow(
      context, tasks, attention.head_dim,
      Backward{pass, FloatMatrix(gradients.dout), FloatMatrix(gradients.dq),
               FloatMatrix(gradients.dk), FloatMatrix(gradients.dv), Matrix<float>(dbins_by_task)});
  if (pass.bias.defined()) SumRows(dbins_by_task, gradients.dbins);
}

}  // namespace reel::internal
