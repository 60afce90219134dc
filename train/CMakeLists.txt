# The starter recipe is compiled in.
set(starter "${PROJECT_SOURCE_DIR}/configs/quickstart.yaml")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${starter}")
file(READ "${starter}" starter_yaml)
file(CONFIGURE OUTPUT starter_yaml.inc CONTENT "R\"yaml(@starter_yaml@)yaml\"\n" @ONLY)

reel_add_library(train
  PUBLIC reel::comm reel::read reel::serve
  PRIVATE absl::flat_hash_set absl::str_format absl::strings
  HEADER_ONLY nlohmann_json::nlohmann_json)
reel_add_unit(reel_train train COLD
  adamw.cc catalogue.cc checkpoint.cc config.cc first_recipe.cc fit.cc groups.cc memory.cc model_tables.cc parameter_checks.cc
  recipes.cc refit.cc row_adamw.cc same_run.cc search.cc step.cc trainer.cc training_loop.cc
  warm_start.cc work.cc
  eval/baselines.cc eval/evaluate.cc eval/evaluation.cc eval/evaluator.cc eval/label_evaluator.cc
  eval/label_metrics.cc eval/label_validation.cc eval/logistic.cc eval/means_baseline.cc eval/metrics.cc
  report/chart.cc report/html.cc report/html_report.cc report/label_section.cc report/metrics_json.cc report/tensorboard.cc
  run/output_directory.cc run/provenance.cc run/refresh.cc run/run.cc run/run_directory.cc
  run/train_into.cc
  sweep/pruner.cc sweep/search_space.cc sweep/sweep.cc sweep/sweep_directory.cc sweep/sweep_table.cc
  sweep/trial_result.cc)
target_include_directories(reel_train PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
