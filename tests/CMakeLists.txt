include(GoogleTest)

reel_expose_headers()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "fuzz/fuzzer\\.cc$")
add_executable(reel_tests ${sources})
reel_set_compile_options(reel_tests)
# The code under test is optimised; the tests themselves would only take longer to compile.
target_compile_options(reel_tests PRIVATE -O0)
target_precompile_headers(reel_tests PRIVATE support.h)
target_compile_definitions(reel_tests PRIVATE
  REEL_PROGRAM="$<TARGET_FILE:reel_cli>" REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(reel_tests PRIVATE
  reel::reel reel::testing GTest::gmock_main absl::strings absl::time nlohmann_json::nlohmann_json
  ZLIB::ZLIB dlpack::dlpack)
set_target_properties(reel_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_dependencies(reel_tests reel_cli)
gtest_discover_tests(reel_tests NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# It links only with Clang, under the preset `fuzz`.
add_executable(reel_fuzzer EXCLUDE_FROM_ALL fuzz/fuzzer.cc fuzz/targets.cc)
reel_set_compile_options(reel_fuzzer)
target_compile_definitions(reel_fuzzer PRIVATE REEL_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(reel_fuzzer PRIVATE reel::reel -fsanitize=fuzzer)
set_target_properties(reel_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

if(REEL_BUILD_BENCHMARKS)
  add_test(NAME Bench.PrintsACase COMMAND reel_bench cpu/position_bwd/small)
  set_tests_properties(Bench.PrintsACase PROPERTIES
    PASS_REGULAR_EXPRESSION "{\"case\": \"cpu/position_bwd/small\", \"us\": [0-9.]+, \"floor_us\": [0-9.]+")
endif()
add_test(NAME Scripts.FetchData COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/scripts/fetch_data_test")
