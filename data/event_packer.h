#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "reel/data/events.h"
#include "reel/data/visits.h"

namespace reel {

// Lays stretches of histories end to end, with a row for each step. Training, scoring and streams
// all make their Events so. A history without times counts as happening at one moment, which is
// also that of its request.
class EventPacker {
 public:
  // Unless they are `timed`, the Events get no times of any kind. They get the features of events
  // and users that `spaces` has, which must outlive this. It reserves room for `sequences`.
  explicit EventPacker(bool timed = true, Pace pace = {}, const FeatureSpaces* spaces = nullptr,
                       size_t sequences = 0);

  // Adds a sequence of the events from `begin` up to `end`.
  void Add(const History& history, int64_t begin, int64_t end);
  // Adds a sequence of the latest `most` steps that have a known item.
  void AddLatestKnown(const History& history, int64_t most);

  int64_t rows() const { return rows_.size(); }
  // The items of all visits.
  int64_t members() const { return std::ssize(members_); }

  // On the CPU, with spare rows and sequences up to `capacity`, and room for at least `members`.
  Events Pack(std::optional<Capacity> capacity = std::nullopt, int64_t members = 0) &&;

 private:
  void AddEvents(const History& history, int64_t begin, int64_t end);
  // Without their details.
  void AddRows(const History& history, int64_t begin, int64_t end);
  // Passes over those without a known item.
  void AddVisits(const History& history, int64_t begin, int64_t end);
  // Ends a sequence whose rows came from that stretch.
  void EndSequence(const History& history, int64_t begin, int64_t end);

  bool timed_;
  Pace pace_;
  EventList rows_;
  // Of the sequences that have ended.
  int64_t ended_rows_ = 0;
  std::vector<int64_t> lengths_;
  std::vector<int64_t> before_;
  std::vector<int64_t> requests_;
  std::vector<int32_t> members_;
  std::vector<int64_t> visit_sizes_;
  std::optional<FeaturePacker> details_;
  std::optional<FeaturePacker> users_;
};

// A single event of zeros, on the CPU, to try a model on.
Events OneBlankEvent();

}  // namespace reel
