reel_add_library(recommend PUBLIC reel::read reel::serve PRIVATE reel::train)
reel_add_unit(reel_recommend recommend COLD recommend.cc user_lists.cc)
