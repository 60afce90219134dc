reel_add_library(data
  SOURCES
    batcher.cc item_file.cc log.cc log_builder.cc negatives.cc read_log.cc source.cc split.cc statistics.cc
    synthetic.cc vocabulary.cc
    internal/column_names.cc internal/csv.cc internal/date.cc internal/detect_table.cc
    internal/event_columns.cc internal/json_line.cc internal/line_reader.cc internal/table.cc
    internal/text_stream.cc internal/thin.cc internal/time_column.cc internal/timestamp.cc
  PUBLIC reel::core
  PRIVATE
    absl::cleanup absl::flat_hash_map absl::function_ref absl::int128 absl::strings absl::time
    ZLIB::ZLIB
  HEADER_ONLY nlohmann_json::nlohmann_json)
