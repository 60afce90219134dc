#include "reel/train/recipes.h"
namespace reel::internal {
RecipeSearch::RecipeSearch(const RunConfig& open, const Split&, bool) : best_(open) {}
}  // namespace reel::internal
