cmake_minimum_required(VERSION 3.25)
project(recurrence LANGUAGES CXX)

if(NOT TARGET reel::reel)
  find_package(reel REQUIRED COMPONENTS main)
endif()

add_executable(recurrence main.cc)
target_link_libraries(recurrence PRIVATE reel::main)

add_executable(recurrence_stream stream.cc)
target_link_libraries(recurrence_stream PRIVATE reel::serve)
