# Finds what Reel builds on. scripts/install-deps lists the packages that provide it.

# A parent project may have brought its own.
macro(reel_find package target)
  if(NOT TARGET ${target})
    find_package(${package} REQUIRED ${ARGN})
  endif()
endmacro()

reel_find(absl absl::status)
reel_find(dlpack dlpack::dlpack)
reel_find(ICU ICU::uc COMPONENTS uc)
reel_find(nlohmann_json nlohmann_json::nlohmann_json)
reel_find(OpenMP OpenMP::OpenMP_CXX COMPONENTS CXX)
reel_find(yaml-cpp yaml-cpp)
reel_find(ZLIB ZLIB::ZLIB)
if(REEL_BUILD_PROGRAM)
  reel_find(Boost Boost::headers CONFIG)
  reel_find(CLI11 CLI11::CLI11)
  reel_find(simdjson simdjson::simdjson)
endif()
# reel::testing exists wherever GoogleTest does.
if(REEL_BUILD_TESTS)
  find_package(CURL REQUIRED)
  find_package(GTest REQUIRED)
elseif(NOT TARGET GTest::gmock)
  find_package(GTest QUIET)
endif()

set(reel_WITH_PROGRAM ${REEL_BUILD_PROGRAM})
include("${CMAKE_CURRENT_LIST_DIR}/ImportedTargets.cmake")
if(reel_missing_libraries)
  message(FATAL_ERROR "${reel_missing_libraries}")
endif()
