// usage: recurrence_stream RUN ITEM...     prints the best next item after each
#include <iostream>

#include "recurrence.h"
#include "reel/serve/streams.h"

int main(int argc, char** argv) {
  reel::ModelOptions options;
  options.branches["recurrence"] = reel::BranchOf<Recurrence>();
  const absl::StatusOr<reel::Model> model = reel::Model::Load(argc > 1 ? argv[1] : ".", options);
  if (!model.ok()) {
    std::cerr << model.status().message() << '\n';
    return 1;
  }
  reel::StreamPool pool(*model, {.slots = 1});
  const reel::Stream stream = pool.Open().value();
  std::cout << (pool.incremental() ? "one step an event\n" : "the whole history each time\n");
  for (int i = 2; i < argc; ++i) {
    pool.Append(stream, argv[i]);
    std::cout << argv[i] << " -> " << pool.Recommend(stream, 1).items.at(0).id << '\n';
  }
}
