# Finds what Reel builds on. scripts/install-deps lists the packages that provide it.

find_package(absl REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
if(REEL_BUILD_PROGRAM)
  find_package(CLI11 REQUIRED)
endif()
# reel::testing exists wherever GoogleTest does.
if(REEL_BUILD_TESTS)
  find_package(GTest REQUIRED)
elseif(NOT TARGET GTest::gmock)
  find_package(GTest QUIET)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ImportedTargets.cmake")
if(NOT TARGET reel::dnnl)
  message(FATAL_ERROR "Reel needs oneDNN, which Debian and Ubuntu call libdnnl-dev")
endif()
