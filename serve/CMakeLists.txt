reel_add_library(serve
  SOURCES model.cc model_file.cc scoring.cc
  PUBLIC reel::data reel::models
  PRIVATE absl::strings)
