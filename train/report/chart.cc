#include "reel/train/report/chart.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/str_format.h>

namespace reel::internal {
namespace {

constexpr double kWidth = 480;
constexpr double kHeight = 270;
constexpr double kLeft = 52;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 12;
constexpr double kBottom = kHeight - 42;

// A range of values between round numbers, laid over a stretch of the picture.
class ChartAxis {
 public:
  ChartAxis(double low, double high, double least_step, double start, double end)
      : start_(start), end_(end) {
    constexpr double kMostSteps = 6;
    const double rough = std::max((high - low) / kMostSteps, least_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double multiple : {10, 5, 2, 1}) {
      if (multiple * power >= rough) step_ = multiple * power;
    }
    first_ = std::floor(low / step_) * step_;
    steps_ = std::max(static_cast<int>(std::ceil((high - first_) / step_ - 1e-9)), 1);
  }

  double operator()(double value) const {
    return start_ + (end_ - start_) * (value - first_) / (steps_ * step_);
  }

  std::vector<double> Ticks() const {
    std::vector<double> ticks;
    for (int i = 0; i <= steps_; ++i) ticks.push_back(first_ + i * step_);
    return ticks;
  }

 private:
  double start_;
  double end_;
  double step_ = 1;
  double first_ = 0;
  int steps_ = 1;
};

std::string Level(const char* kind, double y) {
  return absl::StrFormat(R"(<path class="%s" d="M%g %.1fH%g"/>)", kind, kLeft, y, kRight);
}

std::string Label(double x, double y, const char* anchor, const std::string& text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>)", x, y, anchor,
                         text);
}

std::string Circle(const char* kind, double x, double y, double radius) {
  return absl::StrFormat(R"(<circle class="%s" cx="%.1f" cy="%.1f" r="%g"/>)", kind, x, y, radius);
}

}  // namespace

std::string ToSvg(const Chart& chart) {
  constexpr size_t kMostDots = 40;
  const auto [lowest, highest] = std::ranges::minmax(chart.points, {}, &ChartPoint::y);
  const double level = chart.baseline.value_or(lowest.y);
  const ChartAxis x(0, chart.last_x, chart.calibration ? 1e-6 : 1, kLeft, kRight);
  const ChartAxis y(chart.from_zero ? 0 : std::min(lowest.y, level),
                    chart.calibration ? chart.last_x : std::max(highest.y, level), 1e-4, kBottom,
                    kTop);
  const auto line = [&](const char* kind, const std::vector<ChartPoint>& points) {
    std::string corners;
    for (const ChartPoint& point : points)
      absl::StrAppendFormat(&corners, "%.1f,%.1f ", x(point.x), y(point.y));
    return absl::StrFormat(R"(<polyline class="%s" points="%s"/>)", kind, corners);
  };

  std::string svg = absl::StrFormat(R"(<svg viewBox="0 0 %g %g" role="img" aria-label="%s">)",
                                    kWidth, kHeight, chart.title);
  for (const double tick : y.Ticks())
    svg +=
        Level("grid", y(tick)) + Label(kLeft - 8, y(tick) + 4, "end", absl::StrFormat("%g", tick));
  for (const double tick : x.Ticks())
    svg += Label(x(tick), kBottom + 18, "middle", absl::StrFormat("%g", tick));
  svg +=
      Label((kLeft + kRight) / 2, kHeight - 4, "middle", chart.calibration ? "predicted" : "epoch");
  if (chart.baseline) svg += Level("baseline", y(*chart.baseline));
  if (chart.calibration) svg += line("grid", {{0, 0}, {chart.last_x, chart.last_x}});
  if (!chart.other.empty()) svg += line("other", chart.other);
  svg += line("line", chart.points);
  if (chart.points.size() <= kMostDots) {
    for (const ChartPoint& point : chart.points) svg += Circle("dot", x(point.x), y(point.y), 3);
  }
  if (chart.marked) svg += Circle("ring", x(chart.marked->x), y(chart.marked->y), 7);
  return svg + "</svg>";
}

}  // namespace reel::internal
