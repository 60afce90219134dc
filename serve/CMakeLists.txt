reel_add_library(serve
  PUBLIC reel::models
  PRIVATE absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::strings)
reel_add_unit(reel_serve serve
  checks.cc context_pool.cc engine.cc fork_guard.cc model.cc model_file.cc scores.cc shortlist.cc
  stored_tables.cc
  streams/stream_caches.cc streams/stream_events.cc streams/streams.cc streams/unknown_events.cc)
