reel_add_library(models
  PUBLIC reel::data reel::ops
  PRIVATE absl::cleanup absl::strings)
reel_add_unit(reel_models models
  branch.cc built_in_branches.cc classical.cc config.cc item_encoder.cc objective.cc popularity.cc
  recommender.cc repeat_term.cc scorer.cc)
