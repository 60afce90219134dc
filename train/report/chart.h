#pragma once

#include <optional>
#include <string>
#include <vector>

namespace reel::internal {

struct ChartPoint {
  double x = 0;
  double y = 0;
};

// A line over epochs, or over probabilities. Its texts are the report's own, and go in as they are.
struct Chart {
  std::string title;
  // At least one.
  std::vector<ChartPoint> points;
  double last_x = 1;
  // A dashed level to compare with.
  std::optional<double> baseline;
  // Whether the y axis starts there.
  bool from_zero = false;
  // A point to ring.
  std::optional<ChartPoint> marked;
  // Whether it shows observed shares against predicted ones. It then has the diagonal.
  bool calibration = false;
  // A second line to compare with.
  std::vector<ChartPoint> other;
};

// An <svg> element. The page's style sheet colours its classes: grid, line, other, dot, ring and
// baseline.
std::string ToSvg(const Chart& chart);

}  // namespace reel::internal
