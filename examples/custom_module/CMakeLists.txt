cmake_minimum_required(VERSION 3.25)
project(custom_module LANGUAGES CXX)

if(NOT TARGET reel::reel)
  find_package(reel REQUIRED COMPONENTS testing)
endif()
if(NOT TARGET GTest::gmock_main)
  find_package(GTest REQUIRED)
endif()

add_library(gated_mean STATIC gated_mean.cc)
target_link_libraries(gated_mean PUBLIC reel::models)

add_executable(gated_mean_test gated_mean_test.cc)
target_link_libraries(gated_mean_test PRIVATE gated_mean reel::testing GTest::gmock_main)

add_executable(train_gated_mean main.cc)
target_link_libraries(train_gated_mean PRIVATE gated_mean reel::reel)
