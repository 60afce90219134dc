reel_add_library(autograd PUBLIC reel::core PRIVATE absl::cleanup absl::strings)
reel_add_unit(reel_autograd autograd
  grad_check.cc module.cc recompute.cc tape.cc vjp.cc internal/gradient_sum.cc)
