// Reel's parsers as functions of arbitrary bytes, for libFuzzer and for seeded tests alike.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reel {

struct FuzzTarget {
  const char* name;
  // Whether the bytes were accepted. It throws if they were refused with anything but one line, or
  // if what was read is inconsistent.
  bool (*run)(std::string_view bytes);
  // Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace reel
