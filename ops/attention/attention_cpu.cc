// A task is one head of one sequence. It takes a tile of queries at a time against all the keys up
// to the tile's end, so its scratch is linear in the sequence's length.
#include <cmath>

#include "reel/core/internal/cpu_kernel.h"
#include "reel/ops/attention/attention_kernels.h"
#include "reel/ops/internal/gemm.h"
#include "reel/ops/internal/sum_rows.h"

namespace reel::internal {
namespace {

constexpr int64_t kTileRows = 64;

// Queries [first, first + count) of one head of one sequence.
struct QueryTile {
  int64_t keys() const { return first + count - sequence_begin; }
  // Query `i` of the tile sees so many of the first keys, and its own.
  int64_t history(int64_t i) const { return std::min(first + i, first_target) - sequence_begin; }
  int64_t own(int64_t i) const { return first + i - sequence_begin; }

  // Calls `work(count)` with the keys that query `i` sees at the front of each of its `rows`, and
  // then zeroes the others.
  template <typename T, size_t kRows, typename Work>
  void OnVisible(int64_t i, T* const (&rows)[kRows], const Work& work) const {
    for (T* row : rows) row[history(i)] = row[own(i)];
    work(history(i) + 1);
    for (T* row : rows) {
      std::fill(row + history(i) + 1, row + keys(), 0);
      std::swap(row[history(i)], row[own(i)]);
    }
  }

  int64_t task;
  int64_t head;
  int64_t sequence_begin;
  int64_t first_target;
  int64_t first;
  int64_t count;
};

template <typename T>
class TiledAttention {
 public:
  explicit TiledAttention(const Attention& attention)
      : attention_(attention),
        scale_(static_cast<T>(attention.scale)),
        log_sums_(attention.log_sums),
        bias_(attention.bias),
        dropout_(attention),
        weights_(Scratch()) {}

  void Forward(CpuContext& context) const {
    ForEachTile(context, [&](const QueryTile& tile) {
      T* weights = BiasedScores(tile);
      for (int64_t i = 0; i < tile.count; ++i) {
        T* row = weights + i * tile.keys();
        tile.OnVisible(i, {row}, [&](int64_t count) {
          Weigh(row, count, log_sums_[tile.first + i][tile.head]);
        });
      }
      Drop(tile, weights);
      CombineKeys(tile, weights, attention_.v, attention_.out);
    });
  }

  void Backward(CpuContext& context, const AttentionGradients& gradients) const {
    const Tensor scratch = Scratch();
    const Tensor dbins_by_task =
        Tensor::Zeros({attention_.heads * attention_.segments.sequences(), bias_.bins()},
                      DTypeOf<T>(), Device::Cpu());
    ForEachTile(context, [&](const QueryTile& tile) {
      T* weights = BiasedScores(tile);
      T* dscores = Scores(tile, gradients.dout, attention_.v, scratch);
      Drop(tile, dscores);
      for (int64_t i = 0; i < tile.count; ++i) {
        T* row = weights + i * tile.keys();
        T* drow = dscores + i * tile.keys();
        tile.OnVisible(i, {row, drow}, [&](int64_t count) {
          if (attention_.kind == AttentionKind::kHstu) {
            DifferentiateRow<AttentionKind::kHstu>({}, count, row, drow);
          } else {
            DifferentiateRow<AttentionKind::kSoftmax>(
                TermsOf(tile.first + i, tile.head, gradients.dout), count, row, drow);
          }
        });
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
  // Each task owns kTileRows values for each row of its sequence.
  Tensor Scratch() const {
    return attention_.q.EmptyLike({attention_.heads, attention_.q.rows(), kTileRows}, DTypeOf<T>());
  }

  template <typename Visit>
  void ForEachTile(CpuContext& context, const Visit& visit) const {
    const HostGemmThreads threads(context);
    const Sight sight = attention_.sight();
    const SegmentsView& segments = sight.segments();
    const int64_t heads = attention_.heads;
    // Heads outermost, so that the empty sequences at the end of a batch fall to every thread.
    ParallelFor(context, heads * segments.sequences(), kTileRows * attention_.head_dim,
                [&](int64_t task) {
                  const RowRange rows = segments.Sequence(task % segments.sequences());
                  for (int64_t first = rows.begin; first < rows.end; first += kTileRows) {
                    visit({task, task / segments.sequences(), rows.begin, sight.FirstTarget(first),
                           first, std::min(kTileRows, rows.end - first)});
                  }
                });
  }

  template <typename U>
  HostBlock<U> Head(const Tensor& tensor, int64_t row, int64_t head,
                    bool transposed = false) const {
    return {Matrix<U>(tensor)[row] + head * attention_.head_dim, tensor.row_stride(), transposed};
  }

  // by_query · by_keyᵀ, in the task's part of `scratch`.
  T* Scores(const QueryTile& tile, const Tensor& by_query, const Tensor& by_key,
            const Tensor& scratch) const {
    T* scores = Matrix<T>(scratch)[tile.head] + tile.sequence_begin * kTileRows;
    HostGemm({tile.count, tile.keys(), attention_.head_dim},
             Head<const T>(by_query, tile.first, tile.head),
             Head<const T>(by_key, tile.sequence_begin, tile.head, true), {scores, tile.keys()},
             false);
    return scores;
  }

  // Calls `visit(place among the tile's scores, query, key)` for each pair that counts.
  template <typename Visit>
  static void ForEachPair(const QueryTile& tile, const Visit& visit) {
    for (int64_t i = 0; i < tile.count; ++i) {
      for (int64_t j = 0; j < tile.history(i); ++j)
        visit(i * tile.keys() + j, tile.first + i, tile.sequence_begin + j);
      visit(i * tile.keys() + tile.own(i), tile.first + i, tile.first + i);
    }
  }

  T* BiasedScores(const QueryTile& tile) const {
    T* scores = Scores(tile, attention_.q, attention_.k, weights_);
    if (!bias_.defined()) return scores;
    ForEachPair(tile, [&](int64_t at, int64_t query, int64_t key) {
      scores[at] += bias_.Term(query, key);
    });
    return scores;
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
    HostGemm({tile.count, attention_.head_dim, tile.keys()}, {pairs, tile.keys()},
             Head<const T>(by_key, tile.sequence_begin, tile.head),
             Head<T>(by_query, tile.first, tile.head), false);
  }

  // by_key += pairsᵀ · by_query.
  void AddToKeys(const QueryTile& tile, const T* pairs, const Tensor& by_query,
                 const Tensor& by_key) const {
    HostGemm({tile.keys(), attention_.head_dim, tile.count}, {pairs, tile.keys(), true},
             Head<const T>(by_query, tile.first, tile.head),
             Head<T>(by_key, tile.sequence_begin, tile.head), true);
  }

  // Turns one query's scores into its weights.
  void Weigh(T* scores, int64_t count, T& log_sum) const {
    const T scale = scale_;
    if (attention_.kind == AttentionKind::kHstu) {
#pragma omp simd
      for (int64_t j = 0; j < count; ++j) scores[j] = scale * SiluValue(scores[j]);
      return;
    }
    const T peak = scale * Largest(scores, count);
    const T sum = Exponentiate(scores, count, scale, peak);
    Rescale(scores, count, 1 / sum);
    log_sum = peak + std::log(sum);
  }

  QueryTerms<T> TermsOf(int64_t row, int64_t head, const Tensor& dout) const {
    return {log_sums_[row][head], Dot(Head<const T>(attention_.out, row, head).data,
                                      Head<const T>(dout, row, head).data, attention_.head_dim)};
  }

  // Turns one query's scores into weights, and the weights' gradients into the scores'.
  template <AttentionKind kKind>
  void DifferentiateRow(QueryTerms<T> query, int64_t visible, T* __restrict weights,
                        T* __restrict dscores) const {
    const T scale = scale_;
    for (int64_t j = 0; j < visible; ++j) {
      const PairTerms<T> pair = Differentiate<kKind>(weights[j], dscores[j], scale, query);
      weights[j] = pair.weight;
      dscores[j] = pair.dscore;
    }
  }

  const Attention& attention_;
  T scale_;
  Matrix<T> log_sums_;
  BiasView<T> bias_;
  WeightDropout<T> dropout_;
  Tensor weights_;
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
  ZeroSpareRows(attention.segments, gradients.dq);
  gradients.dk.SetZero();
  gradients.dv.SetZero();
  WithFloatType(attention.q.dtype(),
                [&]<typename T>() { TiledAttention<T>(attention).Backward(context, gradients); });
}

}  // namespace reel::internal
