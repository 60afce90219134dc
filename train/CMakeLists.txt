reel_add_library(train
  SOURCES
    adamw.cc adamw_cpu.cc config.cc evaluation.cc report.cc run.cc step.cc trainer.cc
  CUDA_SOURCES adamw_cuda.cu
  PUBLIC reel::serve
  PRIVATE absl::strings nlohmann_json::nlohmann_json)
