reel_add_library(testing
  PUBLIC reel::autograd GTest::gmock)
reel_add_unit(reel_testing testing COLD matchers.cc op_case.cc random_inputs.cc)
