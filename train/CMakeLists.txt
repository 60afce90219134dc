# The recipe of a run without a config is compiled in.
set(starter "${PROJECT_SOURCE_DIR}/configs/quickstart.yaml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${starter}")
file(READ "${starter}" starter_yaml)
file(CONFIGURE OUTPUT starter_yaml.inc CONTENT "R\"yaml(@starter_yaml@)yaml\"\n" @ONLY)

reel_add_library(train
  SOURCES
    adamw.cc adamw_cpu.cc checkpoint.cc config.cc curves.cc evaluation.cc report.cc run.cc step.cc
    trainer.cc
    internal/chart.cc internal/html_report.cc internal/resume.cc internal/run_directory.cc
    internal/tensorboard.cc internal/training_loop.cc internal/warm_start.cc
  CUDA_SOURCES adamw_cuda.cu
  PUBLIC reel::serve
  PRIVATE absl::str_format absl::strings
  HEADER_ONLY nlohmann_json::nlohmann_json)
target_include_directories(reel_train PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
