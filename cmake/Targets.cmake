# How Reel's own targets are declared. Nothing here changes a global flag.

set(REEL_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${REEL_INCLUDE_DIR}/reel")

# Adds a folder of the root, and makes its headers includable as "reel/<folder>/...".
function(reel_add_folder folder)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}" "${REEL_INCLUDE_DIR}/reel/${folder}" SYMBOLIC)
  add_subdirectory(${folder})
endfunction()

# With its paths relative to the root, ccache serves one checkout from the builds of another. It takes
# a file's headers from the compiler's own list, which spares a second pass over them.
find_program(REEL_CCACHE ccache)
if(REEL_CCACHE AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER
    "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" CCACHE_NOHASHDIR=1 CCACHE_DEPEND=1
    "${REEL_CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()

function(reel_set_compile_options target)
  # Designated initialisers leave fields to their defaults on purpose.
  set(cxx -Wall -Wextra -Wshadow -Wnon-virtual-dtor -Wno-missing-field-initializers)
  # Lets loops that select between values, or take a square root, vectorise. Results are unchanged.
  list(APPEND cxx -fno-trapping-math -fno-math-errno)
  list(APPEND cxx "-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=")
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND REEL_UNITY_BUILD)
    list(APPEND cxx -Wno-subobject-linkage)  # takes an included source for a header
    list(APPEND cxx --param=ggc-min-heapsize=1000000)  # collects no garbage under 1 GB
  endif()
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND cxx -Wno-restrict)  # misfires inside std::string's operator+
  endif()
  # CMake 3.25 does not know that nvcc has C++20.
  set(cuda -std=c++20 --extended-lambda --expt-relaxed-constexpr -Xcompiler=-Wall)
  list(APPEND cuda "$<$<CONFIG:Release>:-Xcompiler=-O1>")  # the host's part only launches
  if(REEL_WARNINGS_AS_ERRORS)
    list(APPEND cxx -Werror)
    list(APPEND cuda --Werror=all-warnings -Xcompiler=-Werror)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda}>")
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20 CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON CUDA_RUNTIME_LIBRARY Static)
  if(REEL_WITH_CUDA)
    target_compile_definitions(${target} PRIVATE REEL_WITH_CUDA)
  endif()
endfunction()

# For the programs that are not installed, of which there are many to link.
find_program(REEL_MOLD mold)
function(reel_link_quickly target)
  if(REEL_MOLD AND (CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 12.1))
    target_link_options(${target} PRIVATE -fuse-ld=mold)
  endif()
endfunction()

# reel_add_unit(<target> <name> [COLD] [CUDA] <file>...)
# Adds sources that are compiled as one, since headers take most of a single file's time. They therefore
# must not share a private name. COLD is for code that takes little of a run's time, where more than -O1
# would only slow the build. A build without CUDA leaves out a unit that is marked CUDA.
function(reel_add_unit target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "COLD;CUDA" "" "")
  set(sources ${arg_UNPARSED_ARGUMENTS})
  if(arg_CUDA AND NOT REEL_WITH_CUDA)
    return()
  elseif(arg_CUDA)
    # The static runtime needs nothing installed until it is asked for a GPU.
    target_link_libraries(${target} PRIVATE CUDA::cudart_static)
    # Each shared library then has a runtime of its own, which knows only its own kernels. So it must not
    # launch them through another's instance of a template.
    target_link_options(${target} PRIVATE
      "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>:LINKER:-Bsymbolic-functions>")
  endif()
  if(REEL_UNITY_BUILD)
    # Unlike those of CMake's own unity build, these paths are the same in every checkout, as ccache needs.
    file(RELATIVE_PATH folder "${reel_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
    list(TRANSFORM sources REPLACE "(.+)" "#include \"reel/${folder}/\\1\"\n" OUTPUT_VARIABLE lines)
    list(JOIN lines "" includes)
    list(GET sources 0 first)
    cmake_path(GET first EXTENSION extension)
    set(sources "${CMAKE_CURRENT_BINARY_DIR}/${name}_unit${extension}")
    file(CONFIGURE OUTPUT "${sources}" CONTENT "@includes@" @ONLY)
  endif()
  target_sources(${target} PRIVATE ${sources})
  if(arg_COLD)
    set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")
  endif()
endfunction()

# reel_add_library(<name> [PUBLIC libs...] [PRIVATE libs...] [HEADER_ONLY libs...])
# Declares reel::<name>, whose target is reel_<name>. Users of the installed package need no HEADER_ONLY
# library.
function(reel_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PUBLIC;PRIVATE;HEADER_ONLY")
  set(target reel_${name})
  add_library(${target})
  add_library(reel::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES SOVERSION ${PROJECT_VERSION})
  if(NOT PROJECT_IS_TOP_LEVEL)
    # The parent's warnings are not for Reel's headers.
    set_target_properties(${target} PROPERTIES SYSTEM ON)
    if(NOT REEL_INSTALL)
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endif()
  reel_set_compile_options(${target})
  target_compile_features(${target} INTERFACE cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${REEL_INCLUDE_DIR}>")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} OpenMP::OpenMP_CXX)
  foreach(library IN LISTS arg_HEADER_ONLY)
    target_link_libraries(${target} PRIVATE "$<BUILD_INTERFACE:${library}>")
  endforeach()
endfunction()
