#pragma once

#include <memory>

#include "reel/core/jagged.h"

namespace reel {

// For each row, weights on a few items. An entry with a negative id is unused, and an id may occur
// more than once.
struct SparseTargets {
  static constexpr int64_t kMaxEntries = 128;

  Tensor ids;      // i32 [rows, entries], or for LinearSoftmaxLoss i64 too
  Tensor weights;  // f32 [rows, entries]
};

// The entries of `a`, and those of `b` at `b_weight` times their weight. A loss on the result is
// the weighted sum of the two losses, for the price of one.
SparseTargets MixTargets(const SparseTargets& a, const SparseTargets& b, double b_weight);

// Row 0 of `a`, row 0 of `b` at `b_weight` times its weight, and so on. With states that alternate
// likewise, two heads share one pass over the table.
SparseTargets AlternateTargets(const SparseTargets& a, const SparseTargets& b, double b_weight);

// A sample of the items, which stands for all of them.
struct Candidates {
  bool defined() const { return ids.defined(); }

  // i32 [count]. A negative id is unused, and one that comes up again counts only the first time.
  Tensor ids;
  // f32 [count]: the natural log of the chance that each id had of being in the sample.
  Tensor log_q;
};

// The same sample of `items` items, in which each counts at its first place alone. Every other
// place has the id -1 and an infinite log_q, so that exp(-log_q) is how many items a place stands
// for.
Candidates WithoutRepeats(const Candidates& candidates, int64_t items);

struct LinearSoftmaxLossOptions {
  // Multiplies the scores: the inverse of a temperature.
  double scale = 1;
  // If defined, an i32 id for each row. Row i's softmax leaves out the ids of its sequence's rows
  // up to and including i, except for those that are among its targets.
  Jagged excluded;
  // If defined, the softmax is sampled. A row's normaliser then sums over its own targets, and over
  // the candidates with log_q taken off their logits, which estimates the full one without bias. A
  // candidate that is among the row's targets is left out as such, so that it counts once.
  Candidates candidates;
  // If defined, a list of i32 ids for each row, which `excluded` then goes by in place of its own.
  Jagged visits;
  // So many rows of the states in a row belong to each row of `excluded`.
  int heads = 1;

  const Tensor& ExcludedIds() const { return (visits.defined() ? visits : excluded).values(); }
};

// For states [rows, dim], table [items, dim] and f32 row_weights [rows], the scalar
//
//   Σ_i row_weights[i] Σ_j weights[i, j] * -log softmax(scale * states[i] · tableᵀ)[ids[i, j]]
//
// One target a row makes it cross-entropy, and token-order targets make it ListNet. A row without
// targets adds nothing. Products run in the states' dtype and scores are f32.
//
// On a GPU in bf16, with a dim of up to 256 in steps of 8, the scores never leave the chip, and
// `excluded` costs two bits for each row and item, as do candidates for each row and candidate.
// Otherwise, or if those bits would pass 512 MiB, a bounded tile of scores exists at a time. On
// Hopper that holds their exponentials in bf16, so a single row's loss is exact to about 0.004.
//
// The table's gradient is dense. For a cost that does not grow with the catalogue, pass only the
// rows that the targets and the candidates name, as RowAdamW::Rows gives them.
Tensor LinearSoftmaxLoss(const Tensor& states, const Tensor& table, const SparseTargets& targets,
                         const Tensor& row_weights, const LinearSoftmaxLossOptions& options = {});

// The same without candidates, in two parts. The first does all that needs no states, so it need
// not wait for them. Its arguments must not change until the second has been called.
class FullSoftmaxLoss {
 public:
  // States in another `dtype` have this work done again.
  FullSoftmaxLoss(DType dtype, const Tensor& table, const SparseTargets& targets,
                  const Tensor& row_weights, const LinearSoftmaxLossOptions& options = {});

  Tensor operator()(const Tensor& states) const;

 private:
  struct Plan;

  std::shared_ptr<const Plan> plan_;
};

// For each row, any number of distinct items whose logits are given. Spare entries have no weight.
struct ListedItems {
  Jagged ids;      // i32, with a sequence for each row
  Tensor logits;   // [entries, 1], in f32, or in f64 with such states
  Tensor weights;  // likewise
};

// The scalar Σ weights * -log softmax, where a row's listed items have their `logits`, and the
// others have scale * state · vector as above. So a row may have a whole basket for its target, and
// may add a term of its own to the scores of some items, which ScoreEach gives. An item that is
// listed is never excluded. Gradients go to the states, the table and the logits.
Tensor ListedSoftmaxLoss(const Tensor& states, const Tensor& table, const ListedItems& listed,
                         const LinearSoftmaxLossOptions& options = {});

// Whether the current context keeps scores on chip for this dim. A GPU with little shared memory
// does so only for small ones.
bool KeepsScoresOnChip(int64_t dim);
// Where it does not, the bytes that it stores in place of tiles of scores, or 0 if it takes those.
int64_t BytesOfStoredWeights(int64_t rows, int64_t items, int64_t dim);

// On the CPU, a full softmax over a small table takes no tiles. Each thread then has a block of
// scores and a gradient of the table. These are their bytes in f32, or 0 where it takes tiles.
int64_t BytesOfScoreBlocks(int64_t rows, int64_t items, int64_t dim);

}  // namespace reel
