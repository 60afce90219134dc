reel_add_library(server
  PUBLIC reel::recommend
  PRIVATE absl::cleanup absl::strings reel::prometheus-cpp-core simdjson::simdjson
  HEADER_ONLY Boost::headers)
reel_add_unit(reel_server api api.cc batch.cc bodies.cc metrics.cc replies.cc server.cc work_queue.cc)
# Boost's headers are slow to compile, so nothing else includes them.
reel_add_unit(reel_server http http/connection.cc http/listener.cc http/messages.cc http/request_reader.cc)
target_compile_definitions(reel_server PRIVATE
  BOOST_ASIO_DISABLE_BOOST_DATE_TIME BOOST_ASIO_DISABLE_FENCED_BLOCK
  BOOST_ASIO_NO_DEPRECATED BOOST_BEAST_USE_STD_STRING_VIEW)

# The document becomes a string in the program.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS openapi.json)
file(READ openapi.json document)
file(CONFIGURE OUTPUT openapi.inc CONTENT "R\"json(@document@)json\"\n" @ONLY)
target_include_directories(reel_server PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
