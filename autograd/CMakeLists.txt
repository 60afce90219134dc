reel_add_library(autograd PUBLIC reel::core PRIVATE absl::cleanup absl::strings)
reel_add_unit(reel_autograd autograd
  grad_check.cc gradient_sum.cc module.cc recompute.cc tape.cc vjp.cc)
