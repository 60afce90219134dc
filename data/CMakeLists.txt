reel_add_library(data
  PUBLIC reel::core
  PRIVATE absl::cleanup absl::cord absl::flat_hash_map absl::strings absl::time)
reel_add_unit(reel_data data
  batcher.cc events.cc log.cc negatives.cc reading.cc source.cc split.cc statistics.cc times.cc
  vocabulary.cc)

# A program that only serves needs no reader, nor the libraries below.
add_subdirectory(read)
