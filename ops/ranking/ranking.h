// Ranks a whole catalogue by states [users, dim] · tableᵀ [items, dim].
//
// Scores are f32, a target's from the same kind of product as its rivals'. `seen`, if defined,
// holds a sequence of i32 ids for each user, in any order. `shifts`, f32 [ids, 1], is added to
// their scores, and then a user's ids must be distinct. Without it each shift is -inf, which leaves
// the item out.
//
// Working memory is bounded, however many users and items there are. With many items, tensor cores
// keep the scores on chip, if both matrices are bf16, dim is a multiple of 8 up to 256, and there
// are no `shifts`. Otherwise a bounded tile of scores exists at a time.
#pragma once

#include <cstdint>
#include <limits>

#include "reel/core/jagged.h"

namespace reel {

// The rank of a target that is negative, is left out, or has a score of NaN.
inline constexpr int32_t kUnranked = std::numeric_limits<int32_t>::max();

// The rank, from 1, of each user's target (i32 [users]). A rival that ties or is NaN comes first.
Tensor RankTargets(const Tensor& states, const Tensor& table, const Tensor& targets,
                   const Jagged& seen = {}, const Tensor& shifts = {});

struct TopItems {
  TopItems To(Device device) const;

  Tensor ids;     // i32 [users, k]; -1 once the items have run out
  Tensor scores;  // f32 [users, k]; -inf there
};

// Each user's `k` best items, best first. The lower id wins a tie, and a NaN is never chosen.
TopItems FindTopItems(const Tensor& states, const Tensor& table, int64_t k, const Jagged& seen = {},
                      const Tensor& shifts = {});

}  // namespace reel
