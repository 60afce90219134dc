#include "reel/train/report/html.h"

#include <cmath>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "reel/core/internal/status.h"

namespace reel::internal {

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string UserText(const std::string& text) { return "<bdi>" + Escaped(text) + "</bdi>"; }

std::string Element(std::string_view tag, const std::string& content, std::string_view kind) {
  return Text("<", tag, kind.empty() ? "" : Text(" class=\"", kind, "\""), ">", content, "</", tag,
              ">\n");
}

std::string Note(const std::string& text) { return Element("p", text, "note"); }

std::string TableRow(const Texts& cells, bool heads) {
  std::string row;
  for (const std::string& cell : cells)
    row += Element(heads || &cell == cells.data() ? "th" : "td", cell);
  return Element("tr", row);
}

std::string Figures(const std::string& rows) {
  return Element("div", Element("table", rows, "figures"), "scroll");
}
std::string Picture(const Chart& chart, const std::string& note) {
  return Element("div", Element("h3", chart.title) + ToSvg(chart) + Note(note));
}

std::string Figure(double value) {
  return std::isnan(value) ? "&ndash;" : absl::StrFormat("%.4f", value);
}
std::string Percent(double share) { return absl::StrFormat("%.1f%%", 100 * share); }

std::string Count(int64_t count) {
  std::string digits = std::to_string(count);
  for (int64_t place = std::ssize(digits) - 3; place > 0; place -= 3) digits.insert(place, 1, ',');
  return digits;
}

}  // namespace reel::internal
