cmake_minimum_required(VERSION 3.25)
project(embed LANGUAGES CXX)

if(NOT TARGET reel::serve)
  find_package(reel REQUIRED)
endif()

add_executable(embed main.cc)
target_link_libraries(embed PRIVATE reel::serve)
