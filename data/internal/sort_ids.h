#pragma once

#include <cstdint>
#include <vector>

#include "reel/data/internal/id_table.h"
#include "reel/data/vocabulary.h"

namespace reel::internal {

struct SortedIds {
  Vocabulary vocabulary;
  // By an id's number.
  Buffer<int32_t> indices;
};

// Sorts the lists of an IdTable. Each is freed as its ids move, so the text is never held twice.
SortedIds SortIds(std::vector<IdList> lists, int threads);

}  // namespace reel::internal
