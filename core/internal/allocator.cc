#include "reel/core/internal/allocator.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

#include <absl/strings/str_format.h>

#include "reel/core/error.h"
#include "reel/core/internal/math.h"

namespace reel::internal {
namespace {

// Eight size classes to each power of two, so that batches of similar sizes share blocks.
int64_t SizeClass(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return RoundUp(bytes, std::max<int64_t>(step, 256));
}

double Mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

CachingAllocator::CachingAllocator(MemorySource source, int64_t max_cached_bytes)
    : source_(std::move(source)), max_cached_bytes_(max_cached_bytes) {}

CachingAllocator::~CachingAllocator() { TrimLocked(0); }

std::shared_ptr<void> CachingAllocator::Allocate(int64_t bytes) {
  if (bytes == 0) return nullptr;
  const Block block = Take(max_cached_bytes_ > 0 ? SizeClass(bytes) : bytes);
  return {block.memory, [self = shared_from_this(), block](void*) { self->Return(block); }};
}

CachingAllocator::Block CachingAllocator::Take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  Block block = {nullptr, bytes};
  // Among equals take the latest freed, which is the likeliest to be in the processor's cache.
  for (auto fit = free_blocks_.lower_bound(bytes);
       fit != free_blocks_.end() && fit->first < 2 * bytes; ++fit) {
    if (fit->second.empty()) continue;
    block = {fit->second.back(), fit->first};
    fit->second.pop_back();
    bytes_cached_ -= block.bytes;
    break;
  }
  if (block.memory == nullptr) block.memory = source_.allocate(bytes);
  if (block.memory == nullptr) {
    TrimLocked(0);
    block.memory = source_.allocate(bytes);
  }
  if (block.memory == nullptr) {
    throw OutOfMemory(absl::StrFormat("out of memory on %s: %.1f MiB wanted with %.1f MiB in use",
                                      source_.name, Mebibytes(bytes), Mebibytes(bytes_in_use_)));
  }
  bytes_in_use_ += block.bytes;
  peak_bytes_ = std::max(peak_bytes_, bytes_in_use_);
  return block;
}

void CachingAllocator::Return(Block block) noexcept {
  const std::scoped_lock lock(mutex_);
  bytes_in_use_ -= block.bytes;
  try {
    free_blocks_[block.bytes].push_back(block.memory);
    bytes_cached_ += block.bytes;
  } catch (const std::bad_alloc&) {
    source_.free(block.memory);
  }
  TrimLocked(max_cached_bytes_);
}

void CachingAllocator::ReleaseCache() {
  const std::scoped_lock lock(mutex_);
  TrimLocked(0);
}

void CachingAllocator::TrimLocked(int64_t bytes) {
  while (bytes_cached_ > bytes) {
    auto& [size, blocks] = *free_blocks_.rbegin();
    if (!blocks.empty()) {
      source_.free(blocks.back());
      blocks.pop_back();
      bytes_cached_ -= size;
    }
    if (blocks.empty()) free_blocks_.erase(std::prev(free_blocks_.end()));
  }
}

int64_t CachingAllocator::bytes_in_use() const {
  const std::scoped_lock lock(mutex_);
  return bytes_in_use_;
}

int64_t CachingAllocator::bytes_cached() const {
  const std::scoped_lock lock(mutex_);
  return bytes_cached_;
}

int64_t CachingAllocator::TakePeak() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(peak_bytes_, bytes_in_use_);
}

}  // namespace reel::internal
