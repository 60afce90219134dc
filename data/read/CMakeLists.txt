reel_add_library(read
  PUBLIC reel::data
  PRIVATE
    absl::cleanup absl::flat_hash_map absl::function_ref absl::hash absl::int128 absl::strings absl::time
    ICU::uc reel::zstd ZLIB::ZLIB
  HEADER_ONLY nlohmann_json::nlohmann_json)

reel_add_unit(reel_read parse
  block_parser.cc read_blocks.cc
  columns/event_layout.cc columns/event_lists.cc columns/returns.cc columns/windows.cc
  text/byte_stream.cc text/csv.cc text/json_line.cc text/line_reader.cc text/table.cc text/text_stream.cc
  time/date.cc time/time_column.cc time/timestamp.cc)
reel_add_unit(reel_read store
  log_assembler.cc log_builder.cc split_config.cc synthetic.cc cache/cache_file.cc
  store/buffer.cc store/details.cc store/dropped_rows.cc store/event_store.cc store/file_order.cc store/id_table.cc
  store/sort_ids.cc store/thin.cc)
reel_add_unit(reel_read plan COLD
  item_file.cc item_list.cc pairs_file.cc oddities.cc parse_log.cc read_log.cc single_row.cc cache/cached_log.cc
  columns/column_names.cc columns/detect_table.cc columns/event_columns.cc columns/file_plan.cc
  columns/id_column.cc columns/sample.cc text/other_forms.cc)
reel_add_unit(reel_read tables
  columns/feature_columns.cc feature_file.cc vector_file.cc)
