// The pieces of HTML that the sections of a report share. Only Escaped and UserText take plain
// text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "reel/train/report/chart.h"

namespace reel::internal {

using Texts = std::vector<std::string>;

// Every text that comes from the user passes through here.
std::string Escaped(const std::string& text);
// Isolated, so that a change of direction in it cannot reorder the words around it.
std::string UserText(const std::string& text);

std::string Element(std::string_view tag, const std::string& content, std::string_view kind = "");
std::string Note(const std::string& text);
// With a heading in its first cell, or in all.
std::string TableRow(const Texts& cells, bool heads = false);
std::string Figures(const std::string& rows);
// Between its title and a note.
std::string Picture(const Chart& chart, const std::string& note);

std::string Figure(double value);
std::string Percent(double share);
std::string Count(int64_t count);

}  // namespace reel::internal
