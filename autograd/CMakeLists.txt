reel_add_library(autograd PUBLIC reel::core PRIVATE absl::strings)
reel_add_unit(reel_autograd autograd grad_check.cc module.cc tape.cc internal/gradient_sum.cc)
