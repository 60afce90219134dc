#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "reel/data/log.h"

namespace reel {

// Collects events in any order. Either all of them have times, or none does.
class LogBuilder {
 public:
  LogBuilder();
  // For events that have these features. data.targets goes by the category named "event".
  explicit LogBuilder(const FeatureKinds& features);
  ~LogBuilder();
  LogBuilder(const LogBuilder&) = delete;
  LogBuilder& operator=(const LogBuilder&) = delete;

  void Add(std::string_view user, std::string_view item);
  void Add(std::string_view user, std::string_view item, Timestamp time);
  // The same with the event's cells. It throws if one cannot be read, and then adds nothing.
  void Add(std::string_view user, std::string_view item, std::optional<Timestamp> time,
           const Cells& details);

  // Sorts each user's events by time, keeping ties in the order that they were added. The second
  // form takes the events instead of copying them, and so needs half the memory.
  Log Build() const&;
  Log Build() &&;

 private:
  struct Rows;
  std::unique_ptr<Rows> rows_;
};

}  // namespace reel
