cmake_minimum_required(VERSION 3.25)
project(custom_module LANGUAGES CXX)

if(NOT TARGET reel::reel)
  find_package(reel REQUIRED COMPONENTS testing)
endif()
if(NOT TARGET GTest::gmock_main)
  find_package(GTest REQUIRED)
endif()

add_library(gated_mean STATIC gated_mean.cc running_mean.cu)
target_link_libraries(gated_mean PUBLIC reel::models)

# The first is set by find_package, and the second inside Reel's own build.
if(reel_WITH_CUDA OR REEL_WITH_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 80)  # and, through its PTX, all later GPUs
  endif()
  enable_language(CUDA)
  set_target_properties(gated_mean PROPERTIES CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}")
  # CMake 3.25 does not know that nvcc has C++20.
  target_compile_options(gated_mean PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>")
else()
  set_source_files_properties(running_mean.cu PROPERTIES LANGUAGE CXX)
endif()

add_executable(gated_mean_test gated_mean_test.cc)
target_link_libraries(gated_mean_test PRIVATE gated_mean reel::testing GTest::gmock_main)

add_executable(train_gated_mean main.cc)
target_link_libraries(train_gated_mean PRIVATE gated_mean reel::reel)
