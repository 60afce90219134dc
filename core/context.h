#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>

#include "reel/core/device.h"
#include "reel/core/random.h"
#include "reel/core/tensor.h"

// What a cudaStream_t points to.
struct CUstream_st;

namespace reel {
namespace internal {
class Aside;
class DeviceContext;
}  // namespace internal

class Profiler;

struct ContextOptions {
  Device device;
  // The dtype of activations: f32, or on a GPU bf16. Parameters stay f32.
  DType precision = DType::kF32;
  // Seeds the initial values of modules that are made under this context.
  uint64_t seed = 0;
  // CPU threads; 0 takes OMP_NUM_THREADS, or else one for each core that the process may use.
  int threads = 0;
  // The cudaStream_t on which a GPU's work is queued. It must be of that device, and outlive the
  // context. Without one the context makes its own.
  std::optional<CUstream_st*> cuda_stream;
  // The most freed memory that is kept for reuse.
  int64_t max_cached_bytes = std::numeric_limits<int64_t>::max();
  // For tests: fills each new tensor with NaNs, and gives it memory of its own and of its exact
  // size, so that a read of what was never written or lies out of bounds shows.
  bool check_memory = false;
};

// The random numbers of one op: a key in device memory, and the op's place in its NoiseScope.
struct Noise {
  Tensor key;
  uint64_t site = 0;
};

// What ops need in order to run on one device: an allocator, threads or a stream, and the settings
// above. One thread at a time may use a context. Tensors may outlive it. Two contexts on one GPU
// do not wait for each other: Synchronize one before the other uses or frees its tensors.
class Context {
 public:
  // Throws if the device is not available.
  explicit Context(const ContextOptions& options = {});
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  // The context of the innermost ContextScope, or else this thread's own CPU context.
  static Context& Current();
  // The innermost context on `device`. Every thread has one for the CPU; a GPU needs a scope.
  static Context& For(Device device);
  // The same, or null for a GPU that has no scope on this thread.
  static Context* Find(Device device);

  Device device() const { return options_.device; }
  DType precision() const { return options_.precision; }
  Random& random() { return random_; }

  // Where an op of your own queues its kernels. Throws on the CPU.
  CUstream_st* cuda_stream() const;

  // "NVIDIA H100 80GB HBM3", or "CPU, 2 threads".
  std::string Describe() const;

  // Waits for all work that has been queued on the device.
  void Synchronize() const;

  // The seconds that the device spends on what `work` queues, by its own clock. Waits for it.
  double Time(const std::function<void()>& work) const;

  int64_t bytes_in_use() const;
  int64_t bytes_cached() const;
  // The most bytes in use since the last call, apart from those that graphs own.
  int64_t TakePeakBytes() const;
  void ReleaseCachedMemory() const;

  // 0 while work goes to the device. While it goes into a CUDA graph, the number of that graph.
  int64_t capture() const;

  // What the next op would draw. Its key is undefined outside a NoiseScope.
  const Noise& noise() const { return noise_; }
  bool has_noise() const { return noise_.key.defined(); }
  // Fresh noise for one op, or none outside a NoiseScope.
  std::optional<Noise> DrawNoise();

  internal::DeviceContext& backend() const;

 private:
  friend class NoiseScope;
  friend class internal::Aside;
  friend class Profiler;
  friend class TraceScope;

  ContextOptions options_;
  Random random_;
  Noise noise_;
  Profiler* profiler_ = nullptr;
  std::unique_ptr<internal::DeviceContext> backend_;
};

// Makes a context current on this thread until the end of the scope.
class ContextScope {
 public:
  explicit ContextScope(Context& context);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  friend class Context;

  Context& context_;
  const ContextScope* outer_;
};

// Switches dropout on until the end of the scope; outside one it is the identity. The same ops
// under the same key draw the same masks, on every device.
class NoiseScope {
 public:
  // `key` is one i64. It is read on its device, so a graph can be replayed with another value.
  explicit NoiseScope(const Tensor& key);
  explicit NoiseScope(int64_t key) : NoiseScope(Tensor::Of<int64_t>({key})) {}
  // Goes back to what `context.noise()` once gave, so that ops draw the same masks again.
  NoiseScope(Context& context, Noise noise);
  ~NoiseScope();
  NoiseScope(const NoiseScope&) = delete;
  NoiseScope& operator=(const NoiseScope&) = delete;

 private:
  Context& context_;
  Noise outer_;
};

}  // namespace reel
