// Trains a model that has a branch of its own, and loads it again.
//
// usage: train_gated_mean config.yaml data.path=LOG [key=value]...
#include <iostream>

#include "gated_mean.h"
#include "reel/serve/model.h"
#include "reel/train/run.h"

namespace {

absl::Status Run(const std::string& path, const std::vector<std::string>& overrides) {
  reel::BranchFactories branches = reel::BuiltInBranches();
  branches["gated_mean"] = [](const reel::ModelConfig& model) {
    return std::make_unique<GatedMean>(model.dim);
  };

  const absl::StatusOr<reel::RunConfig> config = reel::ReadRunConfig(path, overrides, branches);
  if (!config.ok()) return config.status();
  const absl::StatusOr<reel::RunReport> report = reel::TrainRun(
      *config, {.if_exists = reel::IfExists::kOverwrite, .train = {.branches = branches}});
  if (!report.ok()) return report.status();

  const absl::StatusOr<reel::Model> model =
      reel::Model::Load(reel::ModelPathOf(config->output), {.branches = branches});
  if (!model.ok()) return model.status();
  const std::string first(model->items()[0]);
  std::cout << "after " << first << " comes " << model->Recommend({first}, 1).items[0].id << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc < 2 ? absl::InvalidArgumentError("usage: train_gated_mean CONFIG [key=value]...")
               : Run(argv[1], {argv + 2, argv + argc});
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
