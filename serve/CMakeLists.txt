reel_add_library(serve
  PUBLIC reel::models
  PRIVATE absl::cleanup absl::flat_hash_map absl::flat_hash_set absl::strings)
reel_add_unit(reel_serve serve
  checks.cc context_pool.cc engine.cc fork_guard.cc model.cc model_file.cc scores.cc shortlist.cc
  stored_tables.cc user_group.cc)
reel_add_unit(reel_serve streams
  streams/raw_events.cc streams/seats.cc streams/stream_caches.cc streams/stream_events.cc
  streams/stream_slots.cc streams/streams.cc streams/unknown_events.cc streams/user_histories.cc
  streams/user_streams.cc)
