// A task is one head of one sequence. It takes a tile of queries at a time against all the keys up
// to the tile's end, so its scratch is linear in the sequence's length.
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

constexpr int64_t kTileRows = 32;
// The rows of a tile are padded to whole vectors, since the odd end of a short row would take
// longer than all the rest.
constexpr int kPadding = 16;

// Queries [first, first + count) of one head of one sequence.
struct QueryTile {
  // A row of its scores has the keys before it, but for the targets that end the sequence, and then
  // those of its own rows.
  int64_t skipped() const { return std::max<int64_t>(first - first_target, 0); }
  int64_t keys() const { return first + count - sequence_begin - skipped(); }
  int64_t stride() const { return RoundUp(keys(), kPadding); }
  // Query `i` of the tile sees so many of the first keys, but for scattered targets, and its own.
  int64_t history(int64_t i) const { return std::min(first + i, first_target) - sequence_begin; }
  int64_t own(int64_t i) const { return keys() - count + i; }

  // Calls `visit(place in the row, key, count)` for each run of consecutive keys.
  template <typename Visit>
  void ForEachRun(const Visit& visit) const {
    if (skipped() == 0) return visit(0, sequence_begin, keys());
    if (own(0) > 0) visit(0, sequence_begin, own(0));
    visit(own(0), first, count);
  }

  // Calls `visit(place in the row, whether it is a key that query i sees)`, on the padding too.
  template <typename Visit>
  void ForEachPlace(int64_t i, const Visit& visit) const {
    for (int64_t begin = 0; begin < stride(); begin += kPadding) {
      const auto seen = static_cast<int>(history(i) - begin);
      const auto own_key = static_cast<int>(own(i) - begin);
      const auto unseen = static_cast<int>(sight.ScatteredFrom(sequence_begin + begin));
      for (int j = 0; j < kPadding; ++j)
        visit(begin + j, (j < seen && (unseen & 1 << j) == 0) || j == own_key);
    }
  }

  const Sight& sight;
  int64_t task;
  int64_t head;
  int64_t sequence_begin;
  int64_t first_target;
  int64_t first;
  int64_t count;
  // Whether it ends its sequence.
  bool last;
};

template <typename T>
class TiledAttention {
 public:
  explicit TiledAttention(const Attention& attention)
      : attention_(attention),
        scale_(static_cast<T>(attention.scale)),
        log_sums_(attention.log_sums),
        bias_(attention.bias),
        dropout_(attention) {}

  void Forward(CpuContext& context) const {
    const std::array operands = {attention_.k, attention_.q, attention_.v, attention_.out};
    ForEachTile(context, operands, [&](const QueryTile& tile, T* weights, T* /*unused*/) {
      WriteBiasedScores(tile, weights);
      for (int64_t i = 0; i < tile.count; ++i) Weigh(tile, i, weights + i * tile.stride());
      Drop(tile, weights);
      CombineKeys(tile, weights, attention_.v, attention_.out);
    });
  }

  void Backward(CpuContext& context, const AttentionGradients& gradients) const {
    const Tensor dbins_by_task =
        Tensor::Zeros({attention_.heads * attention_.segments.sequences(), bias_.bins()},
                      DTypeOf<T>(), Device::Cpu());
    const std::array operands = {attention_.k, attention_.q, attention_.v, gradients.dout,
                                 gradients.dq, gradients.dk, gradients.dv};
    ForEachTile(context, operands, [&](const QueryTile& tile, T* weights, T* dscores) {
      WriteBiasedScores(tile, weights);
      WriteScores(tile, gradients.dout, attention_.v, dscores);
      Drop(tile, dscores);
      if (attention_.kind == AttentionKind::kHstu) {
        DifferentiateTile<AttentionKind::kHstu>(tile, gradients.dout, weights, dscores);
      } else {
        DifferentiateTile<AttentionKind::kSoftmax>(tile, gradients.dout, weights, dscores);
      }
      CombineKeys(tile, dscores, attention_.k, gradients.dq);
      AddToKeys(tile, dscores, attention_.q, gradients.dk);
      Drop(tile, weights);
      AddToKeys(tile, weights, gradients.dout, gradients.dv);
      if (bias_.defined()) AddToBins(tile, dscores, Matrix<T>(dbins_by_task)[tile.task]);
    });
    if (bias_.defined()) SumRows(dbins_by_task, gradients.dbins);
  }

 private:
  // Calls `visit(tile, room for its scores, as much again)`. Each thread takes the tasks in its
  // share of the rows, which the ops before have left in its cache.
  template <typename Visit>
  void ForEachTile(CpuContext& context, std::span<const Tensor> operands,
                   const Visit& visit) const {
    const HostGemmThreads threads(context);
    const Sight sight = attention_.sight();
    const SegmentsView& segments = sight.segments();
    const int64_t heads = attention_.heads;
    int64_t longest = 0;
    for (int64_t b = 0; b < segments.sequences(); ++b)
      longest = std::max(longest, segments.Sequence(b).size());
    const int64_t room = kTileRows * RoundUp(longest, kPadding);
    const int64_t shares = context.threads();
    const Tensor scratch = attention_.q.EmptyLike({shares, 2 * room}, DTypeOf<T>());
    const Matrix<T> by_share(scratch);
    const std::vector<Matrix<const T>> matrices(operands.begin(), operands.end());
    const int64_t head_rows = heads * segments.live_rows();

    ParallelFor(context, shares, head_rows * attention_.head_dim / shares, [&](int64_t share) {
      const RowRange own = EvenPart(head_rows, shares, share);
      for (int64_t task = 0; task < segments.sequences() * heads; ++task) {
        const RowRange rows = segments.Sequence(task / heads);
        const int64_t head = task % heads;
        if (!own.Contains(rows.begin * heads + head * rows.size() + rows.size() / 2)) continue;
        // A head has so little of each row that the processor does not see what comes next.
        for (const Matrix<const T>& matrix : matrices) {
          for (int64_t row = rows.begin; row < rows.end; ++row)
            Prefetch(matrix[row] + head * attention_.head_dim, attention_.head_dim);
        }
        for (int64_t index = CeilDiv(rows.size(), kTileRows); index-- > 0;) {
          const int64_t first = rows.begin + index * kTileRows;
          const int64_t end = std::min(first + kTileRows, rows.end);
          visit({.sight = sight,
                 .task = task,
                 .head = head,
                 .sequence_begin = rows.begin,
                 .first_target = sight.FirstTarget(first),
                 .first = first,
                 .count = end - first,
                 .last = end == rows.end},
                by_share[share], by_share[share] + room);
        }
      }
    });
  }

  template <typename U>
  HostBlock<U> Head(const Tensor& tensor, int64_t row, int64_t head,
                    bool transposed = false) const {
    return {Matrix<U>(tensor)[row] + head * attention_.head_dim, tensor.row_stride(), transposed};
  }

  // scores = by_query · by_keyᵀ.
  void WriteScores(const QueryTile& tile, const Tensor& by_query, const Tensor& by_key,
                   T* scores) const {
    tile.ForEachRun([&](int64_t place, int64_t key, int64_t keys) {
      HostGemm({tile.count, keys, attention_.head_dim},
               Head<const T>(by_query, tile.first, tile.head),
               Head<const T>(by_key, key, tile.head, true), {scores + place, tile.stride()}, false);
    });
  }

  // Calls `visit(place among the tile's scores, query, key)` for each pair that counts.
  template <typename Visit>
  static void ForEachPair(const QueryTile& tile, const Visit& visit) {
    for (int64_t i = 0; i < tile.count; ++i) {
      for (int64_t j = 0; j < tile.history(i); ++j) {
        if (const int64_t key = tile.sequence_begin + j; !tile.sight.IsScattered(key))
          visit(i * tile.stride() + j, tile.first + i, key);
      }
      visit(i * tile.stride() + tile.own(i), tile.first + i, tile.first + i);
    }
  }

  void WriteBiasedScores(const QueryTile& tile, T* scores) const {
    WriteScores(tile, attention_.q, attention_.k, scores);
    if (!bias_.defined()) return;
    ForEachPair(tile, [&](int64_t at, int64_t query, int64_t key) {
      scores[at] += bias_.Term(query, key);
    });
  }

  void Drop(const QueryTile& tile, T* pairs) const {
    if (!dropout_.on()) return;
    const HeadDropout<T> factor = dropout_.Of(tile.head);
    ForEachPair(tile,
                [&](int64_t at, int64_t query, int64_t key) { pairs[at] *= factor(query, key); });
  }

  void AddToBins(const QueryTile& tile, const T* dscores, T* dbins) const {
    ForEachPair(tile, [&](int64_t at, int64_t query, int64_t key) {
      const T term = bias_.factor() * dscores[at];
      dbins[bias_.DistanceBin(query, key)] += term;
      if (bias_.has_times()) dbins[bias_.TimeBin(query, key)] += term;
    });
  }

  // by_query = pairs · by_key.
  void CombineKeys(const QueryTile& tile, const T* pairs, const Tensor& by_key,
                   const Tensor& by_query) const {
    tile.ForEachRun([&](int64_t place, int64_t key, int64_t keys) {
      HostGemm({tile.count, attention_.head_dim, keys}, {pairs + place, tile.stride()},
               Head<const T>(by_key, key, tile.head), Head<T>(by_query, tile.first, tile.head),
               place > 0);
    });
  }

  // by_key += pairsᵀ · by_query. A sequence's last tile comes first, and overwrites all its keys,
  // unless targets are skipped.
  void AddToKeys(const QueryTile& tile, const T* pairs, const Tensor& by_query,
                 const Tensor& by_key) const {
    tile.ForEachRun([&](int64_t place, int64_t key, int64_t keys) {
      HostGemm({keys, attention_.head_dim, tile.count}, {pairs + place, tile.stride(), true},
               Head<const T>(by_query, tile.first, tile.head), Head<T>(by_key, key, tile.head),
               !tile.last);
    });
  }

  // Turns the scores of query `i` into its weights.
  void Weigh(const QueryTile& tile, int64_t i, T* row) const {
    const T scale = scale_;
    if (attention_.kind == AttentionKind::kHstu) {
      tile.ForEachPlace(i, [=](int64_t j, bool seen) {
        const T weight = scale * SiluValue(row[j]);
        row[j] = seen ? weight : 0;
      });
      return;
    }
    tile.ForEachPlace(i, [=](int64_t j, bool seen) { row[j] = seen ? row[j] : -kInfinity<T>; });
    const T peak = scale * Largest(row, tile.stride());
    const T sum = Exponentiate(row, tile.stride(), scale, peak);
    Rescale(row, tile.stride(), 1 / sum);
    log_sums_[tile.first + i][tile.head] = peak + std::log(sum);
  }

  QueryTerms<T> TermsOf(int64_t row, int64_t head, const Tensor& dout) const {
    return {log_sums_[row][head], Dot(Head<const T>(attention_.out, row, head).data,
                                      Head<const T>(dout, row, head).data, attention_.head_dim)};
  }

  // Turns the scores into weights, and the weights' gradients into the scores'.
  template <AttentionKind kKind>
  void DifferentiateTile(const QueryTile& tile, const Tensor& dout, T* weights, T* dscores) const {
    for (int64_t i = 0; i < tile.count; ++i) {
      const QueryTerms<T> query = kKind == AttentionKind::kSoftmax
                                      ? TermsOf(tile.first + i, tile.head, dout)
                                      : QueryTerms<T>();
      T* row = weights + i * tile.stride();
      T* drow = dscores + i * tile.stride();
      tile.ForEachPlace(i, [=, scale = scale_](int64_t j, bool seen) {
        const auto [weight, dscore] = Differentiate<kKind>(row[j], drow[j], scale, query);
        row[j] = seen ? weight : 0;
        drow[j] = seen ? dscore : 0;
      });
    }
  }

  const Attention& attention_;
  T scale_;
  Matrix<T> log_sums_;
  BiasView<T> bias_;
  WeightDropout<T> dropout_;
};

void ZeroSpareRows(const Segments& segments, const Tensor& tensor) {
  tensor.Rows(SegmentsView(segments).live_rows(), tensor.rows()).SetZero();
}

}  // namespace

void Attend(CpuContext& context, const Attention& attention) {
  ZeroSpareRows(attention.segments, attention.out);
  WithFloatType(attention.q.dtype(),
                [&]<typename T>() { TiledAttention<T>(attention).Forward(context); });
}

void AttendBackward(CpuContext& context, const Attention& attention,
                    const AttentionGradients& gradients) {
  for (const Tensor& gradient : {gradients.dq, gradients.dk, gradients.dv})
    ZeroSpareRows(attention.segments, gradient);
  if (attention.num_targets.defined()) {
    gradients.dk.SetZero();
    gradients.dv.SetZero();
  }
  WithFloatType(attention.q.dtype(),
                [&]<typename T>() { TiledAttention<T>(attention).Backward(context, gradients); });
}

}  // namespace reel::internal
