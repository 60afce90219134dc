// What a model is to know before it is trained: its items, and the tokens of its features.
#pragma once

#include "reel/data/split.h"
#include "reel/serve/model_file.h"

namespace reel::internal {

// Sets the items of `model` and their counts, for training on `split`, whose log has its whole
// catalogue. Without features of items those are all. With them, they are the ones that have
// training events or are among `earlier`, and the rest are new: they would learn only that nobody
// takes them.
void ChooseItems(const Split& split, const Vocabulary& earlier, StoredModel& model);

// Those that have no token, and so no effect.
std::vector<std::string> IdleColumns(const FeatureSpaces& spaces);

// From the training events alone. `model` has its items.
FeatureSpaces FitFeatures(const Split& split, const StoredModel& model,
                          const FeatureSpaces& earlier);

}  // namespace reel::internal
