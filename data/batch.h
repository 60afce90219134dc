#pragma once

#include "reel/data/events.h"
#include "reel/data/slate.h"

namespace reel {

// For each row, the distinct items that the loss scores one by one: those to come, and with repeats
// those that the user has had.
struct RowItems {
  Jagged ids;
  // f32 [entries, 1]: how a row's weight is shared among the items of the next step, and among
  // those of the steps that the token-order loss ranks.
  Tensor next;
  Tensor order;
  // i32 [rows]: one of the items of each row's next step, as if at random.
  Tensor one_next;
  // With repeats: f32 [entries, kHabitFacts].
  Tensor facts;
};

// What a ranking head learns from: events of the crops, or after them, as candidates.
struct Labelled {
  Slate slate;
  // f32 [candidates, labels], of zeros and ones.
  Tensor labels;
  // f32 [candidates, 1], which make the loss a mean as the rows' weights do.
  Tensor weights;
};

// The tensors of one step. All batches of a Batcher have the same shapes; spare ids are -1.
struct Batch {
  // A sequence for each crop.
  Events events;
  // Each crop from its second event on, continued for up to `window - 1` training events.
  Jagged future;
  // With visits or repeats, these take its place.
  RowItems lists;
  // f32: a live row's weight over the step's tokens, which makes the loss a mean; else 0.
  Tensor row_weights;
  // One f32: the batch's share of the step's tokens.
  Tensor share;
  // The rest is only for a sampled softmax. i32: each item that the batch names, once. All its
  // other ids are then places in this list.
  Tensor listed;
  Tensor negatives;  // i32
  Tensor log_q;      // f32

  // For a model with labels.
  Labelled labelled;
};

template <typename Visit>
void ForEachTensor(const Visit& visit, Batch& batch) {
  auto& [events, future, lists, row_weights, share, listed, negatives, log_q, labelled] = batch;
  visit(labelled.slate);
  visit(events);
  visit(future);
  visit(lists.ids);
  for (Tensor* tensor : {&lists.next, &lists.order, &lists.one_next, &lists.facts, &row_weights,
                         &share, &listed, &negatives, &log_q, &labelled.labels, &labelled.weights})
    visit(*tensor);
}

}  // namespace reel
