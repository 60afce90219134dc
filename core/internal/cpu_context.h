#pragma once

#include <functional>

#include "reel/core/context.h"
#include "reel/core/internal/device_context.h"

namespace reel::internal {

// Whether kernels use AVX-512. REEL_MAX_VECTOR_BITS=256 keeps them to AVX2 on a processor that has
// both, so that it can test the code that others run.
bool UsesAvx512();

// Runs every op at once, on a team of OpenMP threads.
class CpuContext final : public DeviceContext {
 public:
  explicit CpuContext(const ContextOptions& options);

  int threads() const { return threads_; }

  // Calls `task(index)` for each index in [0, count), dividing them evenly among the threads.
  void RunOnThreads(int64_t count, const std::function<void(int64_t)>& task) const;

  std::string Describe() const override;
  void Activate() override {}
  void Synchronize() override {}
  std::shared_ptr<void> Now() override;
  double SecondsBetween(void* start, void* end) override;
  void SetBytes(ByteRows target, int64_t rows, int64_t width, uint8_t value) override;
  void Copy(ByteRows source, ByteRows target, int64_t rows, int64_t width) override;
  void Upload(void* target, int64_t bytes, const std::function<void(void*)>& write) override;
  void Download(const void* source, void* host, int64_t bytes) override;
  std::function<void()> Capture(std::function<void()> work) override { return work; }

 private:
  int threads_;
};

}  // namespace reel::internal
