// A sample sort. Splitters cut the order into ranges that fit a core's cache; each id moves to its
// range in the vocabulary's own arrays; and each range is then sorted where it lies.
#include "reel/data/read/store/sort_ids.h"

#include <algorithm>
#include <string>
#include <utility>

#include "reel/core/internal/threads.h"

namespace reel::internal {
namespace {

constexpr int64_t kIdsInRange = 8192;
constexpr int64_t kMostRanges = 1024;

// An amount of the vocabulary, or a place in it.
struct Extent {
  int64_t ids = 0;
  int64_t bytes = 0;
};

// The eight bytes from `start` on, as a number that sorts as they do.
uint64_t BytesFrom(std::string_view id, size_t start) {
  uint64_t bytes = 0;
  for (size_t i = start; i < start + sizeof(bytes); ++i)
    bytes = bytes << 8 | (i < id.size() ? static_cast<unsigned char>(id[i]) : 0);
  return bytes;
}

std::vector<std::string> SplittersFrom(const IdList& sample) {
  const int64_t ranges = std::min(int64_t{sample.size()} * kIdShards / kIdsInRange, kMostRanges);
  std::vector<std::string_view> ids;
  sample.ForEach([&](const IdList::Id& id) { ids.push_back(id.text); });
  std::ranges::sort(ids);
  std::vector<std::string> splitters;
  for (int64_t range = 1; range < ranges; ++range)
    splitters.emplace_back(ids[ids.size() * range / ranges]);
  return splitters;
}

class Sorter {
 public:
  Sorter(std::vector<IdList> lists, int threads)
      : lists_(std::move(lists)),
        splitters_(SplittersFrom(lists_.front())),
        ranges_(std::ssize(splitters_) + 1),
        threads_(static_cast<int>(std::min<int64_t>(threads, ranges_))),
        indices_(int64_t{kIdShards} * std::ranges::max_element(lists_, {}, &IdList::size)->size()) {
  }

  SortedIds Sort() && {
    RunTasks(threads_, kIdShards, [&](int64_t list) { Classify(list); });
    LayOut();
    RunTasks(threads_, kIdShards, [&](int64_t list) { Move(list); });
    RunTasks(threads_, ranges_, [&](int64_t range) { SortRange(range); });
    return {{static_cast<int32_t>(numbers_.size()), std::move(text_), std::move(offsets_)},
            std::move(indices_)};
  }

 private:
  void Classify(int64_t list) {
    shares_[list].resize(ranges_);
    range_of_[list].GrowTo(lists_[list].size());
    uint16_t* range = range_of_[list].data();
    lists_[list].ForEach([&](const IdList::Id& id) {
      *range = std::ranges::upper_bound(splitters_, id.text) - splitters_.begin();
      Extent& share = shares_[list][*range++];
      share = {share.ids + 1, share.bytes + std::ssize(id.text)};
    });
  }

  void LayOut() {
    Extent end;
    for (int64_t range = 0; range < ranges_; ++range) {
      starts_.push_back(end);
      for (std::vector<Extent>& shares : shares_) {
        const Extent share = std::exchange(shares[range], end);
        end = {end.ids + share.ids, end.bytes + share.bytes};
      }
    }
    starts_.push_back(end);
    text_.GrowTo(end.bytes);
    offsets_.GrowTo(end.ids + 1);
    numbers_.GrowTo(end.ids);
  }

  void Move(int64_t list) {
    const IdList ids = std::move(lists_[list]);
    const auto ranges = std::move(range_of_[list]);
    const uint16_t* range = ranges.data();
    ids.ForEach([&](const IdList::Id& id) {
      Extent& next = shares_[list][*range++];
      std::ranges::copy(id.text, text_.data() + next.bytes);
      next.bytes += std::ssize(id.text);
      numbers_[next.ids] = id.number;
      offsets_[++next.ids] = next.bytes;
    });
  }

  void SortRange(int64_t range) {
    struct Entry {
      // What follows the prefix that the whole range shares, which settles most comparisons.
      uint64_t key;
      IdList::Id id;
    };
    Extent next = starts_[range];
    const Extent end = starts_[range + 1];
    const std::string text(text_.data() + next.bytes, text_.data() + end.bytes);
    std::vector<Entry> entries;
    entries.reserve(end.ids - next.ids);
    std::string_view prefix = text;
    for (int64_t index = next.ids, start = 0; index < end.ids; ++index) {
      const int64_t size = offsets_[index + 1] - next.bytes - start;
      const std::string_view id = std::string_view(text).substr(start, size);
      entries.push_back({0, {numbers_[index], id}});
      prefix = {prefix.begin(), std::ranges::mismatch(prefix, id).in1};
      start += size;
    }
    for (Entry& entry : entries) entry.key = BytesFrom(entry.id.text, prefix.size());
    std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
      return a.key != b.key ? a.key < b.key : a.id.text < b.id.text;
    });
    for (const auto& [key, id] : entries) {
      std::ranges::copy(id.text, text_.data() + next.bytes);
      next.bytes += std::ssize(id.text);
      indices_[id.number] = static_cast<int32_t>(next.ids);
      offsets_[++next.ids] = next.bytes;
    }
  }

  std::vector<IdList> lists_;
  std::vector<std::string> splitters_;
  int64_t ranges_;
  int threads_;
  // For each list: the range of each id, and how much of each range is the list's, or after LayOut
  // where that goes.
  std::array<Buffer<uint16_t>, kIdShards> range_of_;
  std::array<std::vector<Extent>, kIdShards> shares_;
  // Of each range, and the end.
  std::vector<Extent> starts_;

  Buffer<char, PageSize::kSmall> text_;
  Buffer<int64_t, PageSize::kSmall> offsets_;
  Buffer<int32_t, PageSize::kSmall> numbers_;
  Buffer<int32_t> indices_;
};

// The spellings of one number sort next to each other, but for ids that start like them.
void MergeSpellings(SortedIds& sorted) {
  IdArrays& ids = sorted.ids;
  if (std::string_view(ids.text.data(), ids.text.size()).find(".0") == std::string_view::npos)
    return;
  const Buffer<int32_t> new_indices(ids.size());
  std::vector<bool> merged(ids.size());
  for (int32_t index = 0, kept = 0; index < ids.size(); ++index) {
    const std::string_view plain = PlainSpelling(ids[index]);
    int32_t twin = index - 1;
    const auto is_near = [&] {
      return plain != ids[index] && twin >= 0 && ids[twin].starts_with(plain);
    };
    while (is_near() && PlainSpelling(ids[twin]) != plain) --twin;
    merged[index] = is_near();
    new_indices[index] = merged[index] ? new_indices[twin] : kept++;
  }
  ids.Keep([&](int32_t index, int32_t /*new_index*/) { return !merged[index]; });
  for (int32_t& index : sorted.indices) index = new_indices[index];
}

}  // namespace

SortedIds SortIds(std::vector<IdList> lists, int threads) {
  SortedIds sorted = Sorter(std::move(lists), threads).Sort();
  MergeSpellings(sorted);
  return sorted;
}

}  // namespace reel::internal
