reel_add_library(serve
  SOURCES model.cc model_file.cc scoring.cc shortlist.cc internal/stored_file.cc
  PUBLIC reel::data reel::models
  PRIVATE absl::strings nlohmann_json::nlohmann_json)
