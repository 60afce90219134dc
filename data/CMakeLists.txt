reel_add_library(data
  SOURCES
    batcher.cc log.cc read_log.cc split.cc synthetic.cc vocabulary.cc
    internal/columns.cc internal/csv.cc internal/detect_format.cc internal/line_reader.cc
    internal/timestamp.cc
  PUBLIC reel::core
  PRIVATE absl::flat_hash_map absl::strings absl::time ZLIB::ZLIB)
