#include "reel/data/read/store/id_table.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "reel/core/error.h"

namespace reel::internal {
namespace {

constexpr int64_t kMostBytes = std::numeric_limits<uint32_t>::max();
constexpr int32_t kMostIdsInShard = std::numeric_limits<int32_t>::max() / kIdShards;

}  // namespace

void IdBatch::Reserve(size_t more) {
  Require(text_size_ + more <= kMostBytes, "Log", "an id of ", more, " bytes is too long");
  text_.resize(std::min<size_t>(2 * (text_size_ + more), kMostBytes));
}

void IdBatch::Clear() {
  for (std::vector<Entry>& entries : shards_) entries.clear();
  text_size_ = 0;
  size_ = 0;
}

uint32_t IdList::Append(Id id) {
  const int64_t start = bytes_.size() + sizeof(Header);
  Require(size_ < kMostIdsInShard && start + std::ssize(id.text) <= kMostBytes, "Log",
          "there are too many distinct ids");
  bytes_.GrowTo(start + std::ssize(id.text));
  const Header header = {id.number, static_cast<uint32_t>(id.text.size())};
  std::memcpy(bytes_.data() + start - sizeof(header), &header, sizeof(header));
  std::ranges::copy(id.text, bytes_.data() + start);
  ++size_;
  return start;
}

void IdTable::Shard::Grow() {
  constexpr int64_t kLeastSlots = 512;
  const Buffer<Slot> old =
      std::exchange(slots, Buffer<Slot>(std::max(2 * slots.size(), kLeastSlots)));
  // A page that is read before it is written would fault twice.
  std::ranges::fill(slots, Slot());
  for (const Slot& slot : old) {
    if (slot.start != 0) Find(slot.hash, [](const Slot&) { return false; }) = slot;
  }
}

template <typename Matches>
IdTable::Slot& IdTable::Shard::Find(uint32_t hash, const Matches& matches) const {
  const int64_t mask = slots.size() - 1;
  for (int64_t place = hash & mask;; place = (place + 1) & mask) {
    Slot& slot = slots[place];
    if (slot.start == 0 || (slot.hash == hash && matches(slot))) return slot;
  }
}

void IdTable::NumberInShard(int index, const IdBatch& batch, std::span<int32_t> numbers) {
  // A lookup misses the cache twice: at its slot, and then at the text that the slot points to.
  constexpr int64_t kAhead = 12;
  Shard& shard = shards_[index];
  const std::vector<IdBatch::Entry>& entries = batch.shards_[index];
  const int64_t count = std::ssize(entries);
  for (int64_t next = -2 * kAhead; next < count; ++next) {
    if (4 * int64_t{shard.ids.size()} >= 3 * shard.slots.size()) shard.Grow();
    if (const int64_t far = next + 2 * kAhead; far < count)
      __builtin_prefetch(&shard.slots[entries[far].hash & (shard.slots.size() - 1)]);
    if (const int64_t near = next + kAhead; near >= 0 && near < count) {
      const Slot& likely = shard.Find(entries[near].hash, [](const Slot&) { return true; });
      if (likely.start != 0) shard.ids.Prefetch(likely.start, entries[near].size);
    }
    if (next < 0) continue;
    const IdBatch::Entry& entry = entries[next];
    const std::string_view id(batch.text_.data() + entry.start, entry.size);
    Slot& slot = shard.Find(
        entry.hash, [&](const Slot& other) { return shard.ids.At(other.start).text == id; });
    if (slot.start == 0)
      slot = {entry.hash, shard.ids.Append({shard.ids.size() * kIdShards + index, id})};
    numbers[entry.event] = shard.ids.At(slot.start).number;
  }
}

void IdTable::Number(const IdBatch& batch, std::vector<int32_t>& numbers) {
  constexpr int32_t kRepeat = -1;
  numbers.assign(batch.size(), kRepeat);
  // A shard that another thread holds is left until the end.
  std::vector<int> busy;
  for (int index = 0; index < kIdShards; ++index) {
    if (batch.shards_[index].empty()) continue;
    if (const std::unique_lock lock(shards_[index].mutex, std::try_to_lock); lock) {
      NumberInShard(index, batch, numbers);
    } else {
      busy.push_back(index);
    }
  }
  for (const int index : busy) {
    const std::scoped_lock lock(shards_[index].mutex);
    NumberInShard(index, batch, numbers);
  }
  for (size_t event = 1; event < numbers.size(); ++event) {
    if (numbers[event] == kRepeat) numbers[event] = numbers[event - 1];
  }
}

std::vector<IdList> IdTable::TakeLists() && {
  std::vector<IdList> lists;
  for (Shard& shard : std::exchange(shards_, {})) lists.push_back(std::move(shard.ids));
  return lists;
}

}  // namespace reel::internal
