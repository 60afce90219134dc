#include "reel/data/read/store/file_order.h"

#include <algorithm>
#include <array>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "reel/core/internal/threads.h"

namespace reel::internal {
namespace {

struct File {
  int64_t begin = 0;
  int64_t end = 0;
  TimeSpan span;
};

std::vector<File> FilesOf(std::span<const int64_t> ends) {
  std::vector<File> files;
  int64_t begin = 0;
  for (const int64_t end : ends) {
    if (end > begin) files.push_back({std::exchange(begin, end), end});
  }
  return files;
}

// Whether time nearly always falls from a row to the next, or does so within each user where the
// rows are grouped by user.
bool IsNewestFirst(const RowArrays& rows, const File& file) {
  constexpr int64_t kEnoughSteps = 10'000;
  // By whether the user stays the same.
  std::array<int64_t, 2> falls = {};
  std::array<int64_t, 2> steps = {};
  for (int64_t row = file.begin + 1; row < file.end && steps[0] + steps[1] < kEnoughSteps; ++row) {
    const Timestamp now = rows.times[row];
    const Timestamp before = rows.times[row - 1];
    if (now == before || now == Timestamp() || before == Timestamp()) continue;
    const int same = rows.users[row] == rows.users[row - 1] ? 1 : 0;
    ++steps[same];
    falls[same] += now < before ? 1 : 0;
  }
  if (3 * steps[1] < steps[0]) {
    falls[1] += falls[0];
    steps[1] += steps[0];
  }
  return falls[1] >= 2 && 50 * (steps[1] - falls[1]) <= steps[1];
}

void Swap(RowArrays& rows, int64_t a, int64_t b) {
  std::swap(rows.users[a], rows.users[b]);
  std::swap(rows.items[a], rows.items[b]);
  if (!rows.details.empty()) std::swap(rows.details[a], rows.details[b]);
  for (Moments* column : {&rows.times, &rows.order_keys}) {
    if (column->empty()) continue;
    const Timestamp first = (*column)[a];
    column->Set(a, (*column)[b]);
    column->Set(b, first);
  }
}

// The rows of `later` that `earlier` has too, if they are nearly all of its first `most` in the
// period that both cover, and not few beside those of `earlier`.
std::vector<int64_t> CopiedRows(const RowArrays& rows, const File& earlier, const File& later,
                                int64_t most) {
  const auto is_shared = [&](int64_t row) {
    const int64_t time = rows.times.seconds(row);
    return time >= later.span.earliest && time <= std::min(earlier.span.latest, later.span.latest);
  };
  const auto key = [&](int64_t row) {
    return std::tuple(rows.users[row], rows.items[row], rows.times.seconds(row),
                      rows.times.nanoseconds(row));
  };
  absl::flat_hash_map<decltype(key(0)), std::vector<int64_t>> unmatched;
  int64_t in_later = 0;
  for (int64_t row = later.begin; row < later.end; ++row) {
    if (is_shared(row) && ++in_later <= most) unmatched[key(row)].push_back(row);
  }
  std::vector<int64_t> copies;
  int64_t in_earlier = 0;
  for (int64_t row = earlier.begin; row < earlier.end; ++row) {
    if (!is_shared(row)) continue;
    ++in_earlier;
    if (const auto twins = unmatched.find(key(row));
        twins != unmatched.end() && !twins->second.empty()) {
      copies.push_back(twins->second.back());
      twins->second.pop_back();
    }
  }
  // Either file may have been cut off among the rows of one moment, or of one day.
  const int64_t tried = std::min(in_later, most);
  const bool same = 10 * std::ssize(copies) >= 9 * std::min(tried, in_earlier) &&
                    (2 * in_later >= in_earlier || earlier.span.latest == later.span.earliest);
  return same ? copies : std::vector<int64_t>();
}

}  // namespace

bool TurnOldestFirst(RowArrays& rows, std::span<int64_t> file_ends) {
  if (rows.times.empty()) return false;
  const std::vector<File> files = FilesOf(file_ends);
  bool turned = false;
  for (size_t index = 0; index < files.size(); ++index) {
    if (!IsNewestFirst(rows, files[index])) continue;
    // The pages of one export turn round as a whole.
    const int64_t begin = files[index].begin;
    while (index + 1 < files.size() &&
           rows.times[files[index].end] == rows.times[files[index].end - 1] &&
           IsNewestFirst(rows, files[index + 1]))
      ++index;
    const int64_t end = files[index].end;
    for (int64_t a = begin, b = end - 1; a < b; ++a, --b) Swap(rows, a, b);
    const std::span inner(std::ranges::upper_bound(file_ends, begin),
                          std::ranges::lower_bound(file_ends, end));
    for (int64_t& place : inner) place = begin + end - place;
    std::ranges::reverse(inner);
    turned = true;
  }
  return turned;
}

int64_t RemoveOverlaps(RowArrays& rows, std::span<const int64_t> file_ends, int threads) {
  constexpr int64_t kTrial = 64;
  std::vector<File> files = FilesOf(file_ends);
  if (rows.times.empty() || files.size() < 2) return 0;
  RunTasks(threads, std::ssize(files), [&](int64_t index) {
    File& file = files[index];
    for (int64_t row = file.begin; row < file.end; ++row) {
      if (rows.items[row] >= 0) file.span.Add({rows.times.seconds(row), rows.times.seconds(row)});
    }
  });
  // Each is held against the one that starts before it, which keeps the work linear.
  std::ranges::stable_sort(files, {}, [](const File& file) { return file.span.earliest; });
  std::vector<std::vector<int64_t>> copies(files.size());
  RunTasks(threads, std::ssize(files) - 1, [&](int64_t index) {
    const File& earlier = files[index];
    const File& later = files[index + 1];
    if (later.span.earliest <= earlier.span.latest &&
        !CopiedRows(rows, earlier, later, kTrial).empty())
      copies[index] = CopiedRows(rows, earlier, later, std::numeric_limits<int64_t>::max());
  });

  std::vector<bool> is_copy(rows.size());
  int64_t kept = rows.size();
  int64_t events = 0;
  for (const std::vector<int64_t>& some : copies) {
    for (const int64_t row : some) {
      is_copy[row] = true;
      kept = std::min(kept, row);
      events += rows.items[row] >= 0 ? 1 : 0;
    }
  }
  for (int64_t row = kept; row < rows.size(); ++row) {
    if (!is_copy[row]) Swap(rows, kept++, row);
  }
  rows.users.Truncate(kept);
  rows.items.Truncate(kept);
  return events;
}

}  // namespace reel::internal
