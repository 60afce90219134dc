#include <cstdlib>
#include <exception>
#include <iostream>
#include <limits>

#include <CLI/CLI.hpp>

#include "reel/cli/commands.h"

namespace reel::cli {
namespace {

// For bad usage, config or data.
constexpr int kExitBadInput = 2;

template <typename Message>
int Complain(const Message& message, int exit_status) {
  std::cerr << "reel: " << message << '\n';
  return exit_status;
}

int ExitStatus(const absl::Status& status) {
  if (status.ok())
    return std::cout.flush() ? EXIT_SUCCESS : Complain("cannot write to stdout", EXIT_FAILURE);
  const bool bad_input =
      absl::IsInvalidArgument(status) || absl::IsNotFound(status) || absl::IsAlreadyExists(status);
  return Complain(status.message(), bad_input ? kExitBadInput : EXIT_FAILURE);
}

void AddFlags(CLI::App& app, TrainCommand& command) {
  app.add_option("config", command.config, "A YAML file; `reel keys` lists what it may hold")
      ->required();
  app.add_option("key=value", command.overrides,
                 "Dotted keys that override the file, as in data.path=log.csv");
  app.add_flag("--overwrite", command.overwrite, "Replace an earlier run in the output directory");
  app.add_flag("--profile", command.profile, "Also print the time of a step by op, and its memory");
}

void AddFlags(CLI::App& app, EvaluateCommand& command) {
  app.add_option("run", command.run, "The directory of a run")->required();
  app.add_option("key=value", command.overrides,
                 "device, precision, threads, data.* or evaluation.cutoffs");
  app.add_flag("--json", command.json, "Print JSON instead of a table");
}

void AddFlags(CLI::App& app, RecommendCommand& command) {
  app.add_option("run", command.run, "The directory of a run")->required();
  app.add_option("key=value", command.overrides,
                 "device, precision, threads, or data.* for --input");
  app.add_option("-k", command.k, "Items for each user")
      ->capture_default_str()
      ->check(CLI::Range(1, std::numeric_limits<int32_t>::max(), "POSITIVE"));
  CLI::Option_group* source = app.add_option_group("Histories");
  source->add_option("--history", command.history,
                     "One user's item ids, oldest first, with commas between");
  CLI::Option* input =
      source->add_option("--input", command.input, "A log; each of its users gets recommendations");
  source->require_option(1);
  app.add_option("--at", command.at,
                 "The time of the request, for a model with the time anchor `request`")
      ->needs(input);
}

void AddFlags(CLI::App& app, GenerateCommand& command) {
  app.add_option("key=value", command.overrides, "users, items, min_len, max_len, noise or seed");
}

void AddFlags(CLI::App& /*app*/, KeysCommand& /*command*/) {}

template <typename Command>
void AddCommand(CLI::App& app, const char* name, const char* summary, absl::Status& status) {
  const auto command = std::make_shared<Command>();
  CLI::App* subcommand = app.add_subcommand(name, summary);
  AddFlags(*subcommand, *command);
  subcommand->callback([command, &status] { status = command->Run(); });
}

int Main(int argc, char** argv) {
  CLI::App app("Trains next-item recommenders on interaction logs.", "reel");
  app.set_version_flag("--version", "reel " REEL_VERSION);
  app.require_subcommand(0, 1);
  absl::Status status;
  AddCommand<TrainCommand>(app, "train", "Train a model, and report its test metrics", status);
  AddCommand<EvaluateCommand>(app, "evaluate", "Score a trained model", status);
  AddCommand<RecommendCommand>(app, "recommend", "Print a trained model's top items as CSV",
                               status);
  AddCommand<GenerateCommand>(app, "generate", "Print a synthetic log as CSV", status);
  AddCommand<KeysCommand>(app, "keys", "List the keys of a config", status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Complain(std::string(error.what()) + "; see --help", kExitBadInput);
  }
  if (!app.get_subcommands().empty()) return ExitStatus(status);
  std::cerr << app.help();
  return kExitBadInput;
}

}  // namespace
}  // namespace reel::cli

int main(int argc, char** argv) {
  try {
    return reel::cli::Main(argc, argv);
  } catch (const std::bad_alloc&) {
    return reel::cli::Complain("out of memory", EXIT_FAILURE);
  } catch (const std::exception& error) {
    return reel::cli::Complain(error.what(), EXIT_FAILURE);
  }
}
