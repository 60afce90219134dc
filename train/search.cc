#include "reel/train/search.h"

#include <utility>

#include "reel/core/internal/status.h"
#include "reel/train/eval/evaluator.h"
#include "reel/train/eval/label_evaluator.h"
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

absl::StatusOr<double> ScoreOf(const StoredModel& stored, const Split& split, const Setup& setup,
                               const TrainOptions& options) {
  REEL_ASSIGN_OR_RETURN(const Model model, setup.Served(stored, options));
  const Evaluator validation(split, HeldOut::kValidation, setup.config.validation_users,
                             setup.config.cutoffs, options.ranks);
  const LabelEvaluator labels(split.log(), validation.events(), setup.labels, options.ranks);
  return setup.config
      .ValidationMetrics(validation.Score(model.ranker()).metrics,
                         labels.Score(LabelEvaluator::PredictorOf(model)))
      .Deciding()
      .value;
}

}  // namespace

absl::StatusOr<Checkpoint> Search(Setup& setup, const TrainOptions& options) {
  SearchState search =
      setup.resumed ? setup.resumed->search : SearchState{.for_gpu = setup.device.is_cuda()};
  // New items take no part in training, so they have none in the choice of its recipe.
  const Log trained_on = setup.split.log().WithItems(setup.blank.items);
  RecipeSearch recipes(setup.config, setup.split.On(trained_on), search.for_gpu);
  const Split scored = recipes.scored().On(setup.split.log());
  std::optional<Checkpoint> winner;
  for (size_t number = 0; const std::optional<Recipe> recipe = recipes.Next(); ++number) {
    std::optional<Checkpoint> trained;
    if (number == search.trials.size()) {
      Checkpoint state = setup.TakeState(recipe->config);
      state.config = recipe->config;
      state.search = search;
      absl::StatusOr<Checkpoint> result =
          RunTrial(std::move(state), recipe->changes, setup, options);
      // A recipe that diverges loses, unless it is the only one so far.
      if (!result.ok() && (number == 0 || !absl::IsAborted(result.status()))) return result;
      if (result.ok()) trained = *std::move(result);
      REEL_ASSIGN_OR_RETURN(const double score, trained
                                                    ? ScoreOf(trained->best, scored, setup, options)
                                                    : recipes.ScoreOfFailure());
      search.trials.push_back({recipe->changes, score});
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
