#include "reel/train/search.h"

#include <utility>

#include "reel/core/internal/status.h"
#include "reel/train/recipes.h"

namespace reel::internal {
namespace {

absl::StatusOr<Checkpoint> RunTrial(Checkpoint state, const std::string& changes,
                                    const Setup& setup, const TrainOptions& options) {
  const SideRun run = {.config = state.config,
                       .epochs = state.config.train.epochs,
                       .trial = std::ssize(state.search.trials) + 1,
                       .changes = changes};
  REEL_ASSIGN_OR_RETURN(TrainOptions side, StartSideRun(run, options));
  side.on_checkpoint = options.on_checkpoint;
  REEL_ASSIGN_OR_RETURN(Fitted fitted, Fit(std::move(state), setup.Measured(), setup, side));
  return std::move(fitted.state);
}

}  // namespace

absl::StatusOr<Checkpoint> Search(Setup& setup, const TrainOptions& options) {
  std::optional<Checkpoint> resumed = std::exchange(setup.resumed, {});
  SearchState search = resumed ? resumed->search : SearchState{.for_gpu = setup.device.is_cuda()};
  RecipeSearch recipes(setup.config, setup.split, search.for_gpu);
  std::optional<Checkpoint> winner;
  for (size_t number = 0; const std::optional<Recipe> recipe = recipes.Next(); ++number) {
    std::optional<Checkpoint> trained;
    if (number == search.trials.size()) {
      Checkpoint state = resumed ? *std::exchange(resumed, {}) : setup.Fresh(recipe->config);
      state.config = recipe->config;
      state.search = search;
      absl::StatusOr<Checkpoint> result =
          RunTrial(std::move(state), recipe->changes, setup, options);
      // A recipe that diverges loses, unless it is the only one so far.
      if (!result.ok() && (number == 0 || !absl::IsAborted(result.status()))) return result;
      if (result.ok()) trained = *std::move(result);
      search.trials.push_back(
          {recipe->changes, trained ? trained->curves.Best()->metrics.Deciding().value : 0});
    }
    if (recipes.Wins(search.trials[number].score)) winner = std::move(trained);
  }

  // A profile needs steps to time.
  Checkpoint state = winner && !options.profile ? *std::move(winner) : setup.Fresh(recipes.best());
  state.config = recipes.best();
  state.config.search.keys.clear();
  state.search = search;
  // From here on, resuming does not search.
  if (!search.trials.empty()) REEL_RETURN_IF_ERROR(OfferCheckpoint(state, options));
  return state;
}

}  // namespace reel::internal
