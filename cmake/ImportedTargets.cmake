# Targets for the two dependencies whose own will not do. The installed package uses this file too.

# yaml-cpp's target gained its namespace in 0.8.
if(NOT TARGET reel::yaml)
  add_library(reel::yaml INTERFACE IMPORTED)
  target_link_libraries(reel::yaml
    INTERFACE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
endif()

# oneDNN's own package file demands OpenCL's headers, which Reel has no use for.
find_path(REEL_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.h)
find_library(REEL_DNNL_LIBRARY dnnl)
if(REEL_DNNL_INCLUDE_DIR AND REEL_DNNL_LIBRARY AND NOT TARGET reel::dnnl)
  add_library(reel::dnnl UNKNOWN IMPORTED)
  set_target_properties(reel::dnnl PROPERTIES
    IMPORTED_LOCATION "${REEL_DNNL_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${REEL_DNNL_INCLUDE_DIR}")
endif()
