#include "reel/serve/streams/stream_events.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <limits>

#include "reel/core/internal/bytes.h"
#include "reel/core/internal/checksum.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

constexpr std::string_view kMagic = "reelstrm";
// An event's columns are part of the format.
constexpr int64_t kVersion = 2;
constexpr size_t kChecksumBytes = 8;

std::string TermBytes(std::span<const Term> terms) {
  std::string bytes = BytesOf(terms.size());
  for (const Term term : terms) bytes += BytesOf(term);
  return bytes;
}

std::vector<Term> ReadTerms(ByteReader& reader) {
  std::vector<Term> terms(reader.Count(reader.left() / sizeof(Term)));
  for (Term& term : terms) term = reader.Number<Term>();
  return terms;
}

std::string HabitBytes(const Habits& habits, const Vocabulary& items) {
  std::string bytes =
      BytesOf(habits.steps()) + BytesOf(habits.time()) + BytesOf(std::ssize(habits.all()));
  for (const Habit& habit : habits.all()) {
    bytes +=
        Sized(items[habit.item]) + BytesOf(habit.count) + BytesOf(habit.step) + BytesOf(habit.time);
    for (const float count : habit.fading) bytes += BytesOf(std::bit_cast<uint32_t>(count));
  }
  return bytes;
}

// Of the known items. It is an error if no history could have given them.
absl::StatusOr<Habits> ReadHabits(ByteReader& reader, const Vocabulary& items) {
  const auto steps = static_cast<int64_t>(reader.Count(std::numeric_limits<int64_t>::max() / 2));
  const int64_t time = reader.Number();
  std::vector<Habit> known;
  for (uint64_t left = reader.Count(reader.left()); left > 0 && reader.ok(); --left) {
    Habit habit = {.item = items.Find(reader.Text()).value_or(-1),
                   .count = reader.Number(),
                   .step = reader.Number(),
                   .time = reader.Number()};
    for (float& count : habit.fading) count = std::bit_cast<float>(reader.Number<uint32_t>());
    const auto is_sound = [](float count) { return count >= 1 && count <= 1000; };
    if (reader.ok() && (habit.step < 0 || habit.step >= steps || habit.count < 1 ||
                        habit.count > steps || !std::ranges::all_of(habit.fading, is_sound)))
      return BadInput("the saved stream's counts of repeats contradict each other");
    if (habit.item >= 0) known.push_back(habit);
  }
  return Habits(std::move(known), steps, time);
}

// An item that was only noted as seen counts as had once, at `time`.
Habits WithAll(std::span<const int32_t> seen, const Habits& habits, int64_t time) {
  std::vector<Habit> all;
  for (const int32_t item : seen) {
    const int64_t place = habits.PlaceOf(item);
    all.push_back(place >= 0 ? habits.all()[place] : Habit{.item = item, .time = time});
  }
  return {std::move(all), std::max<int64_t>(habits.steps(), 1), habits.time()};
}

}  // namespace

StreamEvents::StreamEvents(std::span<const Term> user) {
  if (!user.empty())
    features_ = std::make_unique<OwnFeatures>(OwnFeatures{.user = {user.begin(), user.end()}});
}

void StreamEvents::Add(std::string_view id, int32_t item, std::optional<int64_t> time,
                       std::span<const Term> details) {
  if (time && !time_) SetAllTimes(*time);
  if (time) time_.emplace(*time);  // Copying the whole optional would wait for earlier stores.
  Keep(id, {.items = item, .times = time_.value_or(0), .details = KeepDetails(details)});
}

inline Details StreamEvents::KeepDetails(std::span<const Term> terms) {
  if (terms.empty()) return 0;
  if (features_ == nullptr) features_ = std::make_unique<OwnFeatures>();
  features_->details.Add(terms);
  return features_->details.size() - 1;
}

void StreamEvents::ForgetUnusedDetails() {
  constexpr int64_t kFew = 16;
  const std::array columns = {std::span(known_.details), unknown_.details()};
  if (features_->details.size() <= 2 * (known_.size() + std::ssize(unknown_.events())) + kFew)
    return;
  TermLists kept = TermLists::ForDetails();
  for (const std::span column : columns) {
    for (const Details details : column) kept.Add(features_->details[details]);
  }
  // Nothing fails from here on.
  features_->details = std::move(kept);
  Details next = 1;
  for (const std::span column : columns) {
    for (Details& details : column) details = next++;
  }
}

inline void StreamEvents::Keep(std::string_view id, OneEvent event) {
  if (event.items < 0) {
    unknown_.Add(id, event, known_.size());
  } else {
    known_.Add(event);
  }
}

void StreamEvents::Rewind(const Mark& mark) {
  known_.Truncate(mark.events);
  unknown_.Rewind(mark.unknown);
  time_ = mark.time;
  if (!time_) SetAllTimes(0);
}

void StreamEvents::See(std::span<const int32_t> items) {
  const int64_t sorted = std::ssize(earlier_);
  std::ranges::copy_if(items, std::back_inserter(earlier_), [](int32_t item) { return item >= 0; });
  SortDistinct(earlier_, sorted);
}

void StreamEvents::SetAllTimes(int64_t time) {
  std::ranges::fill(known_.times, time);
  unknown_.SetAllTimes(time);
}

void StreamEvents::Drop(int64_t count) {
  unknown_.Drop(count);
  if (count == 0) return;
  earlier_.insert(earlier_.end(), known_.items.begin(), known_.items.begin() + count);
  SortDistinct(earlier_, std::ssize(earlier_) - count);
  known_.EraseFirst(count);
  habits_ = std::move(next_habits_);
}

void StreamEvents::PrepareToDrop(int64_t count, const WindowRule& rule) {
  unknown_.PrepareToDrop(count);
  if (features_ != nullptr) ForgetUnusedDetails();
  if (count == 0) return;
  earlier_.reserve(std::bit_ceil(earlier_.size() + count));
  if (!rule.keeps_habits) return;
  History dropped = known_.view().Slice(0, count);
  dropped.earlier = habits_.get();
  next_habits_ = std::make_shared<const Habits>(Habits::Of(dropped, rule.pace));
}

std::string StreamEvents::Save(const Vocabulary& items) const {
  const std::span unknown = unknown_.events();
  const int64_t unlisted = unknown_.count() - std::ssize(unknown) - std::ssize(unknown_.earlier());
  std::string bytes(kMagic);
  for (const int64_t number : {kVersion, int64_t{time_ ? 1 : 0}, time_.value_or(0), unlisted,
                               known_.size() + std::ssize(unknown)})
    bytes += BytesOf(number);
  const History known = window();
  History others = unknown_.columns();
  others.detail_terms = known.detail_terms;
  std::string features = TermBytes(known.user);
  const auto add = [&](std::string_view id, const History& events, int64_t place) {
    bytes += Sized(id) + BytesOf(events.times[place]);
    if (features_ != nullptr) features += TermBytes(events.TermsOf(place));
  };
  for (int64_t place = 0, other = 0; place <= known.size(); ++place) {
    for (; other < std::ssize(unknown) && unknown[other].place == place; ++other)
      add(unknown[other].id, others, other);
    if (place < known.size()) add(items[known.items[place]], known, place);
  }
  bytes += BytesOf(std::ssize(earlier_) + std::ssize(unknown_.earlier()));
  for (const int32_t item : earlier_) bytes += Sized(items[item]);
  for (const std::string& id : unknown_.earlier()) bytes += Sized(id);
  bytes += HabitBytes(habits_ != nullptr ? *habits_ : Habits(), items);
  if (features_ != nullptr) bytes += features;
  return bytes + Checksum().Add(bytes).ToString();
}

absl::StatusOr<StreamEvents> StreamEvents::Restore(std::string_view saved, const Vocabulary& items,
                                                   const WindowRule& rule) {
  if (!saved.starts_with(kMagic)) return BadInput("these bytes are not a saved stream");
  const std::string_view body = saved.substr(0, saved.size() - kChecksumBytes);
  ByteReader reader(body.substr(std::min(kMagic.size(), body.size())));
  const int64_t version = reader.Number();
  if (reader.ok() && (version < 1 || version > kVersion))
    return BadInput("the saved stream has version ", version,
                    ", and this release reads those up to ", kVersion);
  if (saved.substr(body.size()) != Checksum().Add(body).ToString())
    return BadInput("the saved stream is damaged or cut short: it does not match its checksum");

  StreamEvents events;
  const bool has_times = reader.Number() != 0;
  const int64_t time = reader.Number();
  events.unknown_ = UnknownEvents(reader.Count(std::numeric_limits<int64_t>::max() / 2));
  std::vector<std::pair<std::string_view, int64_t>> listed(
      reader.Count(reader.left() / (2 * sizeof(int64_t))));
  for (auto& [id, when] : listed) {
    id = reader.Text();
    when = reader.Number();
  }
  for (uint64_t left = reader.Count(reader.left()); left > 0 && reader.ok(); --left) {
    const std::string_view id = reader.Text();
    if (const std::optional<int32_t> item = items.Find(id)) {
      events.earlier_.push_back(*item);
    } else {
      events.unknown_.AddEarlier(id);
    }
  }
  REEL_ASSIGN_OR_RETURN(const Habits habits, version > 1 ? ReadHabits(reader, items) : Habits());
  const bool has_features = version > 1 && reader.left() > 0;
  if (has_features)
    events.features_ = std::make_unique<OwnFeatures>(OwnFeatures{ReadTerms(reader)});
  for (const auto& [id, when] : listed) {
    events.Keep(id, {.items = items.Find(id).value_or(-1),
                     .times = when,
                     .details = has_features ? events.KeepDetails(ReadTerms(reader)) : 0});
  }
  if (!reader.ok() || reader.left() > 0)
    return BadInput("the saved stream's counts do not match its length");
  SortDistinct(events.earlier_);
  events.time_ = has_times ? std::optional(time) : std::nullopt;
  if (!has_times) events.SetAllTimes(0);
  if (rule.keeps_habits && !events.earlier_.empty()) {
    const int64_t start = events.known_.size() > 0 ? events.known_.times.front() : time;
    events.habits_ = std::make_shared<const Habits>(WithAll(events.earlier_, habits, start));
  }
  return events;
}

}  // namespace reel::internal
