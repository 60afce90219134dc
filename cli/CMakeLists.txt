add_executable(reel_cli main.cc)
reel_add_unit(reel_cli cli COLD
  arguments.cc commands.cc inspect.cc output.cc printable_stream.cc process.cc progress.cc recommend.cc sweep.cc)
reel_set_compile_options(reel_cli)
# It only parses flags.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS REEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(reel_cli PRIVATE
  reel::reel absl::str_format absl::strings CLI11::CLI11 nlohmann_json::nlohmann_json)
set_target_properties(reel_cli PROPERTIES
  OUTPUT_NAME reel RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
