#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace reel::internal {

// Where an allocator gets its blocks. `allocate` returns null when memory has run out.
struct MemorySource {
  std::string name;
  std::function<void*(int64_t bytes)> allocate;
  std::function<void(void* block)> free;
};

// Keeps freed blocks for reuse, so that a steady workload never reaches the system's allocator.
//
// A block is reusable as soon as it is freed. That is safe on a GPU because one allocator serves
// one stream: whatever next writes the block is queued behind whatever last read it. An Aside
// holds on to the blocks of its own stream.
//
// Blocks keep their allocator alive, and may be freed from any thread.
class CachingAllocator : public std::enable_shared_from_this<CachingAllocator> {
 public:
  // A block that takes the cache past `max_cached_bytes` pushes out the largest. With no cache,
  // every block has its exact size.
  CachingAllocator(MemorySource source, int64_t max_cached_bytes);
  ~CachingAllocator();
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;

  // Throws OutOfMemory if the source fails even after the cache has been released.
  std::shared_ptr<void> Allocate(int64_t bytes);
  void ReleaseCache();

  int64_t bytes_in_use() const;
  int64_t bytes_cached() const;
  // The most that was in use since the last call.
  int64_t TakePeak();

 private:
  struct Block {
    void* memory;
    int64_t bytes;
  };

  Block Take(int64_t bytes);
  void Return(Block block) noexcept;
  // Frees the largest blocks, until the cache has at most `bytes`.
  void TrimLocked(int64_t bytes);

  const MemorySource source_;
  const int64_t max_cached_bytes_;
  mutable std::mutex mutex_;
  // By size, with the latest freed last. A list stays when it is empty, since it will fill again.
  std::map<int64_t, std::vector<void*>> free_blocks_;
  int64_t bytes_in_use_ = 0;
  int64_t bytes_cached_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace reel::internal
