reel_add_library(recommend PUBLIC reel::read reel::serve PRIVATE reel::train absl::flat_hash_map)
reel_add_unit(reel_recommend recommend COLD opened_run.cc recommend.cc score.cc user_lists.cc)
