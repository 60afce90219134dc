# Sets REEL_WITH_CUDA from REEL_CUDA, and enables the language if it is on.

set(REEL_WITH_CUDA ${REEL_CUDA})
if(REEL_CUDA STREQUAL "AUTO")
  # Not cached, so that a toolkit installed after the first build is found.
  find_program(reel_nvcc NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc NO_CACHE)
  set(REEL_WITH_CUDA OFF)
  if(reel_nvcc)
    execute_process(COMMAND "${reel_nvcc}" --version OUTPUT_VARIABLE reel_nvcc_version)
    if(reel_nvcc_version MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_GREATER_EQUAL 12)
      set(REEL_WITH_CUDA ON)
    else()
      message(WARNING "Reel needs CUDA 12 or later, and ${reel_nvcc} is not; building for the CPU only")
    endif()
  endif()
endif()

if(REEL_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES "$ENV{CUDAARCHS}")
  endif()
  # A parent project may build for GPUs that are too old for Reel, as CMake does by default.
  set(CMAKE_CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  list(FILTER CMAKE_CUDA_ARCHITECTURES EXCLUDE REGEX "^([1-7][0-9](-.*)?|all|all-major)$")
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    # Machine code for Ampere and Ada, with its PTX for whatever follows Hopper. Hopper's own
    # instructions need the suffix a.
    set(CMAKE_CUDA_ARCHITECTURES 80 90a-real)
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
  message(STATUS "Reel: CUDA ${CUDAToolkit_VERSION}, architectures ${CMAKE_CUDA_ARCHITECTURES}")
else()
  message(STATUS "Reel: CPU only")
endif()
