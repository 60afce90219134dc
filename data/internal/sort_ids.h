#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "reel/data/internal/id_table.h"
#include "reel/data/vocabulary.h"

namespace reel::internal {

// A vocabulary that may still lose ids.
struct IdArrays {
  int32_t size() const { return count; }

  Vocabulary Finish() && {
    const SharedArray<char> all = std::move(text).Share(offsets[count]);
    return Vocabulary::Unchecked(all, std::move(offsets).Share(count + 1));
  }

  int32_t count = 0;
  Buffer<char, PageSize::kSmall> text;
  Buffer<int64_t, PageSize::kSmall> offsets;
};

struct SortedIds {
  IdArrays ids;
  // By an id's number.
  Buffer<int32_t> indices;
};

// Sorts the lists of an IdTable. Each is freed as its ids move, so the text is never held twice.
SortedIds SortIds(std::vector<IdList> lists, int threads);

}  // namespace reel::internal
