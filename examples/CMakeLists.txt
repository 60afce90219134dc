# The first three are projects of their own, which can be copied out of the tree.
add_subdirectory(embed)
add_subdirectory(custom_module)
add_subdirectory(recurrence)
foreach(example IN ITEMS language_model stream training_loop)
  add_executable(${example} ${example}/main.cc)
  target_link_libraries(${example} PRIVATE reel::reel)
endforeach()

foreach(target IN ITEMS
    embed gated_mean gated_mean_test train_gated_mean recurrence recurrence_stream language_model stream training_loop)
  reel_set_compile_options(${target})
  reel_link_quickly(${target})
  # The library does their work.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0>")
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/bin")
endforeach()
