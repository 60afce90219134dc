#include "reel/serve/streams/raw_events.h"

#include <algorithm>
#include <bit>

#include "reel/core/internal/math.h"

namespace reel::internal {
namespace {

struct Sizes {
  uint32_t terms;
  uint16_t letters;
  uint16_t only_seen;
};

constexpr size_t kHeadWords = 2;

size_t WordsOf(const RawEvent& event) {
  return kHeadWords + event.details.size() + CeilDiv(std::ssize(event.item), sizeof(Term));
}

}  // namespace

void RawEvents::Insert(const RawEvent& event) {
  size_t place = event.time >= last_time_ ? end() : 0;
  for (size_t next = place; next < end() && Next(next).time <= event.time;) place = next;
  Term* word = &*words_.insert(words_.begin() + static_cast<int64_t>(place), WordsOf(event), 0);
  *word++ = std::bit_cast<Term>(event.time);
  *word++ = std::bit_cast<Term>(Sizes{.terms = static_cast<uint32_t>(event.details.size()),
                                      .letters = static_cast<uint16_t>(event.item.size()),
                                      .only_seen = static_cast<uint16_t>(event.only_seen)});
  word = std::ranges::copy(event.details, word).out;
  std::ranges::copy(event.item, reinterpret_cast<char*>(word));
  last_time_ = std::max(last_time_, event.time);
}

void RawEvents::KeepLatest(int64_t bytes) {
  size_t place = 0;
  while (static_cast<int64_t>((end() - place) * sizeof(Term)) > bytes) Next(place);
  words_.erase(words_.begin(), words_.begin() + static_cast<int64_t>(place));
}

RawEvent RawEvents::Next(size_t& place) const {
  const auto sizes = std::bit_cast<Sizes>(words_[place + 1]);
  const Term* terms = words_.data() + place + kHeadWords;
  const RawEvent event = {
      .item = {reinterpret_cast<const char*>(terms + sizes.terms), sizes.letters},
      .time = std::bit_cast<int64_t>(words_[place]),
      .details = {terms, sizes.terms},
      .only_seen = sizes.only_seen != 0};
  place += WordsOf(event);
  return event;
}

}  // namespace reel::internal
