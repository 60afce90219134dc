# Targets for the dependencies whose own will not do. The installed package uses this file too.

# yaml-cpp's target gained its namespace in 0.8.
if(NOT TARGET reel::yaml)
  add_library(reel::yaml INTERFACE IMPORTED)
  target_link_libraries(reel::yaml
    INTERFACE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
endif()

# Declares reel::<name>, or says in reel_missing_libraries what to install.
set(reel_missing_libraries "")
function(reel_import_library name header package)
  string(TOUPPER "REEL_${name}" prefix)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY ${name})
  if(NOT ${prefix}_INCLUDE_DIR OR NOT ${prefix}_LIBRARY)
    set(reel_missing_libraries
      "${reel_missing_libraries}Reel needs what Debian and Ubuntu call ${package}. " PARENT_SCOPE)
  elseif(NOT TARGET reel::${name})
    add_library(reel::${name} UNKNOWN IMPORTED)
    set_target_properties(reel::${name} PROPERTIES
      IMPORTED_LOCATION "${${prefix}_LIBRARY}" INTERFACE_INCLUDE_DIRECTORIES "${${prefix}_INCLUDE_DIR}")
  endif()
endfunction()

# oneDNN's own package file demands OpenCL's headers, which Reel has no use for.
reel_import_library(dnnl oneapi/dnnl/dnnl.h libdnnl-dev)
# zstd's is not in every distribution, and its targets have changed their names.
reel_import_library(zstd zstd.h libzstd-dev)
# That of prometheus-cpp demands a web server and a client, of which the server uses neither.
if(reel_WITH_PROGRAM)
  reel_import_library(prometheus-cpp-core prometheus/registry.h prometheus-cpp-dev)
endif()
