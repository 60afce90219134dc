#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/core/context.h"
#include "reel/core/internal/allocator.h"

namespace reel::internal {

// Runs of bytes that start `pitch` bytes apart.
struct ByteRows {
  void* data;
  int64_t pitch;
};

// The part of a Context that differs by device: memory, and the order of work. Kernels are not
// here. They are free functions that overload on the two subclasses; see dispatch.h.
class DeviceContext {
 public:
  virtual ~DeviceContext() = default;
  DeviceContext(const DeviceContext&) = delete;
  DeviceContext& operator=(const DeviceContext&) = delete;

  std::shared_ptr<void> Allocate(int64_t bytes) {
    std::shared_ptr<void> memory = allocator_->Allocate(bytes);
    // All ones is a NaN in every float format.
    if (poison_ && bytes > 0) SetBytes({memory.get(), bytes}, 1, bytes, 0xff);
    if (held_ != nullptr) held_->push_back(memory);
    return memory;
  }
  CachingAllocator& allocator() { return *allocator_; }
  // Rounded copies of weights, by their storage; see Freeze.
  std::map<std::shared_ptr<const Storage>, Tensor>& frozen() { return frozen_; }

  virtual std::string Describe() const = 0;
  // Points the calling thread at this device.
  virtual void Activate() = 0;
  virtual void Synchronize() = 0;

  // Queues a reading of the device's clock, which every replay of a graph takes anew.
  virtual std::shared_ptr<void> Now() = 0;
  // Of two readings that have been taken.
  virtual double SecondsBetween(void* start, void* end) = 0;
  // Nested ranges for the platform's tracing tools. The name is in two parts.
  virtual void BeginRange(std::string_view /*name*/, std::string_view /*suffix*/) {}
  virtual void EndRange() {}

  virtual void SetBytes(ByteRows target, int64_t rows, int64_t width, uint8_t value) = 0;
  virtual void Copy(ByteRows source, ByteRows target, int64_t rows, int64_t width) = 0;
  // Has `write` fill a host buffer, and queues a copy of that to `target`.
  virtual void Upload(void* target, int64_t bytes, const std::function<void(void*)>& write) = 0;
  // Returns once the bytes have arrived.
  virtual void Download(const void* source, void* host, int64_t bytes) = 0;

  // Starts an Aside. Returns the function that joins it, if it needs one.
  virtual std::function<void()> Fork(const std::function<void()>& work) {
    work();
    return nullptr;
  }

  // Returns a function that does what `work` does.
  virtual std::function<void()> Capture(std::function<void()> work) = 0;
  virtual int64_t capture() const { return 0; }

 protected:
  DeviceContext(MemorySource source, const ContextOptions& options)
      : allocator_(std::make_shared<CachingAllocator>(
            std::move(source), options.check_memory ? 0 : options.max_cached_bytes)),
        poison_(options.check_memory) {}

  std::shared_ptr<CachingAllocator> ExchangeAllocator(std::shared_ptr<CachingAllocator> allocator) {
    return std::exchange(allocator_, std::move(allocator));
  }

  // While `blocks` is not null, it gets a share of every block that is allocated.
  void HoldIn(std::vector<std::shared_ptr<void>>* blocks) { held_ = blocks; }
  bool holds() const { return held_ != nullptr; }

 private:
  std::shared_ptr<CachingAllocator> allocator_;
  std::vector<std::shared_ptr<void>>* held_ = nullptr;
  bool poison_;
  std::map<std::shared_ptr<const Storage>, Tensor> frozen_;
};

}  // namespace reel::internal
