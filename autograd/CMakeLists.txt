reel_add_library(autograd
  SOURCES grad_check.cc module.cc tape.cc internal/gradient_sum.cc
  PUBLIC reel::core
  PRIVATE absl::strings)
