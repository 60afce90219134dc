#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "reel/train/eval/curves.h"
#include "reel/train/eval/evaluation.h"

namespace reel::internal {

// A file of scalars for TensorBoard. A reader passes over a last record that is cut short.
class EventFile {
 public:
  // Creates the file. A failure shows at the first Flush.
  explicit EventFile(std::filesystem::path path);

  // A name that no file in `directory` has.
  static std::string NewNameIn(const std::filesystem::path& directory);
  static bool HasItsName(std::string_view name);
  // Whether the `contents` of a file hold the first point of `curves`.
  static bool HasStartOf(std::string_view contents, const Curves& curves);

  const std::filesystem::path& path() const { return path_; }

  // Adds the points that it does not have yet.
  void Add(const Curves& curves);
  // Under tags such as "test/ndcg@10".
  void Add(std::string_view part, const Metrics& metrics, int64_t step);

  // Its test metrics at `step`, those of the labels' baseline, and the curves of calibration. There
  // a step is the predicted probability in millionths, and a value the observed share.
  void Add(const Evaluation& evaluation, int64_t step);

  absl::Status Flush();

 private:
  // `content` is the encoded field that says what the event is.
  void AddEvent(const std::string& content, int64_t step);

  std::filesystem::path path_;
  std::ofstream file_;
  std::string unwritten_;
  size_t loss_points_ = 0;
  size_t validation_points_ = 0;
};

}  // namespace reel::internal
