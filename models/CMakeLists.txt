reel_add_library(models
  PUBLIC reel::data reel::ops
  PRIVATE absl::cleanup absl::strings)
reel_add_unit(reel_models models
  added_losses.cc branch.cc built_in_branches.cc check_branch.cc classical.cc config.cc feature_encoder.cc
  item_encoder.cc label_scorer.cc loss_term.cc objective.cc popularity.cc rank_head.cc recommender.cc
  repeat_term.cc scorer.cc)
