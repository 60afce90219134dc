// Ranks a whole catalogue by states [users, dim] · tableᵀ [items, dim].
//
// Scores are f32, a target's from the same kind of product as its rivals'.
//
// Working memory is bounded, however many users and items there are. With many items, tensor cores
// keep the scores on chip, if both matrices are bf16, dim is a multiple of 8 up to 256, and no
// shift has an amount. Otherwise a bounded tile of scores exists at a time.
#pragma once

#include <cstdint>
#include <limits>
#include <utility>

#include "reel/core/jagged.h"

namespace reel {

// What each user adds to the scores of a few items. Ids alone convert to it, and are left out.
struct ScoreShifts {
  ScoreShifts() = default;
  ScoreShifts(Jagged of, Tensor by = {})  // NOLINT(google-explicit-constructor)
      : ids(std::move(of)), amounts(std::move(by)) {}

  // If defined, a sequence of i32 ids for each user, in any order.
  Jagged ids;
  // f32 [ids, 1], and then a user's ids must be distinct. If undefined, each amount is -inf.
  Tensor amounts;
};

// The rank of a target that is negative, is left out, or has a score of NaN.
inline constexpr int32_t kUnranked = std::numeric_limits<int32_t>::max();

// The rank, from 1, of each user's target (i32 [users]). A rival that ties or is NaN comes first.
Tensor RankTargets(const Tensor& states, const Tensor& table, const Tensor& targets,
                   const ScoreShifts& shifts = {});

struct TopItems {
  TopItems To(Device device) const;

  Tensor ids;     // i32 [users, k]; -1 once the items have run out
  Tensor scores;  // f32 [users, k]; -inf there
};

// Each user's `k` best items, best first. The lower id wins a tie, and a NaN is never chosen.
TopItems FindTopItems(const Tensor& states, const Tensor& table, int64_t k,
                      const ScoreShifts& shifts = {});

}  // namespace reel
