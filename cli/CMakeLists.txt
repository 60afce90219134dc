reel_expose_headers()
add_executable(reel_cli commands.cc main.cc output.cc progress.cc)
reel_set_compile_options(reel_cli)
target_compile_definitions(reel_cli PRIVATE REEL_VERSION="${PROJECT_VERSION}")
target_link_libraries(reel_cli PRIVATE reel::reel absl::str_format absl::time CLI11::CLI11)
set_target_properties(reel_cli PROPERTIES
  OUTPUT_NAME reel RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
