// Trains on events in memory, and then serves two shoppers event by event.
#include <iostream>

#include "reel/serve/streams.h"
#include "reel/train/trainer.h"

namespace {

// Everyone walks along the same aisle, from a place of their own.
reel::Log Visits() {
  const std::vector<std::string> aisle = {"tea",  "milk", "bread", "jam",
                                          "eggs", "rice", "oil",   "salt"};
  reel::LogBuilder events;
  for (int user = 0; user < 200; ++user) {
    for (int step = 0; step < 7; ++step)
      events.Add(std::to_string(user), aisle[(user + step) % aisle.size()],
                 {1'700'000'000 + 60 * step});
  }
  return events.Build();
}

absl::StatusOr<reel::Model> TrainedModel() {
  const reel::RunConfig config = {.model = {.dim = 32, .blocks = 1, .max_len = 16, .dropout = 0},
                                  .train = {.epochs = 4, .batch_tokens = 64, .lr = 0.01}};
  const auto report = [](const reel::TrainingProgress& progress) {
    if (progress.epoch_ended)
      std::cout << "epoch " << progress.epoch << ": loss " << progress.loss << '\n';
    return absl::OkStatus();
  };
  const absl::StatusOr<reel::TrainResult> result =
      reel::Train(config, Visits(), {.on_progress = report});
  if (!result.ok()) return result.status();
  return reel::Model::From(result->model, {.device = reel::Device::Best()});
}

}  // namespace

int main() {
  const absl::StatusOr<reel::Model> model = TrainedModel();
  if (!model.ok()) {
    std::cerr << model.status().message() << '\n';
    return 1;
  }
  reel::StreamPool pool(*model, {.slots = 2});
  const auto next = [&](reel::Stream stream) { return pool.Recommend(stream, 1).items[0].id; };
  const reel::Stream ann = pool.Open().value();
  const reel::Stream bob = pool.Open().value();
  std::cout << "a third: " << pool.Open().status().message() << '\n';

  const std::vector<reel::StreamEvent> batch = {
      {ann, "tea", 0}, {bob, "eggs", 10}, {ann, "milk", 60}};
  pool.AppendEach(batch);
  std::cout << "ann: " << next(ann) << ", bob: " << next(bob);

  // Ann leaves her slot to others, and comes back.
  const std::string saved = pool.Save(ann);
  pool.Close(ann);
  const reel::Stream again = pool.Restore(saved).value();
  pool.Append(again, "bread", 120);
  std::cout << ", ann again: " << next(again) << '\n';
}
