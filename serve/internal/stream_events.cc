#include "reel/serve/internal/stream_events.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "reel/core/internal/checksum.h"
#include "reel/core/internal/status.h"

namespace reel::internal {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "reelstrm";
constexpr int64_t kVersion = 1;
constexpr size_t kChecksumBytes = 8;

void Put(std::string& bytes, int64_t number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
}

void Put(std::string& bytes, std::string_view text) {
  Put(bytes, std::ssize(text));
  bytes.append(text);
}

// Reads what Put wrote. Once anything is amiss it gives zeros.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : left_(bytes) {}

  bool ok() const { return ok_; }
  bool ended() const { return ok_ && left_.empty(); }

  int64_t Number() {
    int64_t number = 0;
    if (const std::string_view bytes = Take(sizeof(number)); ok_)
      std::memcpy(&number, bytes.data(), sizeof(number));
    return number;
  }

  int64_t Count() {
    const int64_t count = Number();
    ok_ = ok_ && count >= 0 && count <= std::numeric_limits<int64_t>::max() / 2;
    return ok_ ? count : 0;
  }

  std::string_view Id() { return Take(Count()); }

 private:
  std::string_view Take(size_t count) {
    ok_ = ok_ && count <= left_.size();
    const std::string_view taken = left_.substr(0, ok_ ? count : 0);
    left_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view left_;
  bool ok_ = true;
};

// The first `sorted` are in order already.
void SortDistinct(std::vector<int32_t>& items, int64_t sorted = 0) {
  std::sort(items.begin() + sorted, items.end());
  std::ranges::inplace_merge(items, items.begin() + sorted);
  items.erase(std::ranges::unique(items).begin(), items.end());
}

}  // namespace

void StreamEvents::Add(int32_t item, std::optional<int64_t> time) {
  if (time && !time_) std::ranges::fill(times_, *time);
  if (time) time_ = time;
  if (item < 0) {
    ++unknown_events_;
    return;
  }
  items_.push_back(item);
  times_.push_back(time_.value_or(0));
}

void StreamEvents::Rewind(const Mark& mark) {
  items_.resize(mark.events);
  times_.resize(mark.events);
  unknown_events_ = mark.unknown_events;
  time_ = mark.time;
  if (!time_) std::ranges::fill(times_, 0);
}

void StreamEvents::Drop(int64_t count) {
  if (count == 0) return;
  earlier_.insert(earlier_.end(), items_.begin(), items_.begin() + count);
  SortDistinct(earlier_, std::ssize(earlier_) - count);
  items_.erase(items_.begin(), items_.begin() + count);
  times_.erase(times_.begin(), times_.begin() + count);
}

void StreamEvents::PrepareToDrop(int64_t count) {
  if (count > 0) earlier_.reserve(std::bit_ceil(earlier_.size() + count));
}

std::string StreamEvents::Save(const Vocabulary& items) const {
  std::string bytes(kMagic);
  for (const int64_t number : {kVersion, int64_t{has_times() ? 1 : 0}, time_.value_or(0),
                               unknown_events_, std::ssize(items_)})
    Put(bytes, number);
  for (size_t event = 0; event < items_.size(); ++event) {
    Put(bytes, items[items_[event]]);
    Put(bytes, times_[event]);
  }
  Put(bytes, std::ssize(earlier_));
  for (const int32_t item : earlier_) Put(bytes, items[item]);
  return bytes + Checksum().Add(bytes).ToString();
}

absl::StatusOr<StreamEvents> StreamEvents::Restore(std::string_view saved,
                                                   const Vocabulary& items) {
  if (!saved.starts_with(kMagic)) return BadInput("these bytes are not a saved stream");
  const std::string_view body = saved.substr(0, saved.size() - kChecksumBytes);
  Reader reader(body.substr(std::min(kMagic.size(), body.size())));
  if (const int64_t version = reader.Number(); reader.ok() && version != kVersion)
    return BadInput("the saved stream has version ", version, ", and this release reads ",
                    kVersion);
  if (saved.substr(body.size()) != Checksum().Add(body).ToString())
    return BadInput("the saved stream is damaged or cut short: it does not match its checksum");

  StreamEvents events;
  const bool has_times = reader.Number() != 0;
  const int64_t time = reader.Number();
  events.unknown_events_ = reader.Count();
  for (int64_t left = reader.Count(); left > 0 && reader.ok(); --left) {
    const int32_t item = items.Find(reader.Id()).value_or(-1);
    events.Add(item, reader.Number());
  }
  for (int64_t left = reader.Count(); left > 0 && reader.ok(); --left) {
    if (const std::optional<int32_t> item = items.Find(reader.Id()))
      events.earlier_.push_back(*item);
  }
  if (!reader.ended()) return BadInput("the saved stream's counts do not match its length");
  SortDistinct(events.earlier_);
  events.Rewind({events.window().size(), events.unknown_events_,
                 has_times ? std::optional(time) : std::nullopt});
  return events;
}

}  // namespace reel::internal
