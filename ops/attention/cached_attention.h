#pragma once

#include "reel/ops/attention/attention.h"

namespace reel {

// The keys and values of each sequence's earlier rows, which carry attention from one call to the
// next.
struct AttentionCache {
  // Contiguous [slots, capacity, 2 * heads * head_dim] in q's dtype: a row's key, then its value.
  // What lies past a slot's length is never read.
  Tensor values;
  // Each sequence's slot. Only a provisional call may name one twice.
  Indices slots;
  // How many rows of each sequence are there already.
  Indices starts;
  // Read the cache, but leave it untouched. The rows then need no room in it.
  bool provisional = false;
  // For a bias with by_time, and only then: contiguous i64 [slots, capacity], each row's time.
  Tensor times = {};
  // Says that all starts are zero. The rows then go through CausalAttention, whose tiles share the
  // keys that they read. As there, the values of spare rows must be finite.
  bool restart = false;
};

// CausalAttention for sequences that go on from the cache, to which their rows are then added. Any
// split of a sequence into chunks gives the result of one pass, to rounding. It has no backward
// pass, and throws if a tape needs one.
//
// The bias has the times of this call's rows, and its distances reach back into the cache. If it
// has requests, that of a sequence which will go on is the time of the row that comes next. Until
// that is known, the last row can only be provisional.
Jagged CachedAttention(const Jagged& q, const Jagged& k, const Jagged& v,
                       const AttentionOptions& options, const AttentionCache& cache,
                       const AttentionBias& bias = {});

}  // namespace reel
