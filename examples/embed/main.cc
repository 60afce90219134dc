// Prints the ten items that a model recommends after a history.
//
// usage: embed MODEL_FILE [ID]...
#include <iostream>

#include "reel/serve/model.h"

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: embed MODEL_FILE [ID]...\n";
    return 2;
  }
  const absl::StatusOr<reel::Model> model =
      reel::Model::Load(argv[1], {.device = reel::Device::Best()});
  if (!model.ok()) {
    std::cerr << model.status().message() << '\n';
    return 1;
  }
  const std::vector<std::string> history(argv + 2, argv + argc);
  for (const auto& [id, score] : model->Recommend(history, 10).items)
    std::cout << id << ' ' << score << '\n';
}
