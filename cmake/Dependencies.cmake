# Finds what Reel builds on. scripts/install-deps lists the packages that provide it.

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(dlpack REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
if(REEL_BUILD_TESTS)
  find_package(GTest REQUIRED)
endif()

# yaml-cpp's target gained its namespace in 0.8.
add_library(reel::yaml INTERFACE IMPORTED)
target_link_libraries(reel::yaml
  INTERFACE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

# oneDNN's own package file demands OpenCL's headers, which Reel has no use for.
find_path(REEL_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h REQUIRED)
find_library(REEL_DNNL_LIBRARY dnnl REQUIRED)
add_library(reel::dnnl UNKNOWN IMPORTED)
set_target_properties(reel::dnnl PROPERTIES
  IMPORTED_LOCATION "${REEL_DNNL_LIBRARY}"
  INTERFACE_INCLUDE_DIRECTORIES "${REEL_DNNL_INCLUDE_DIR}")
