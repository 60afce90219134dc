#include "reel/core/context.h"

#include <utility>

#include "reel/core/error.h"
#include "reel/core/internal/cpu_context.h"
#include "reel/core/internal/cuda_context.h"

namespace reel {
namespace {

thread_local const ContextScope* innermost_scope = nullptr;

Context& ThreadContext() {
  thread_local Context context;
  return context;
}

std::unique_ptr<internal::DeviceContext> MakeBackend(const ContextOptions& options) {
  const std::string obstacle = options.device.WhyUnavailable();
  Require(obstacle.empty(), "Context", "cannot use ", options.device, ": ", obstacle);
  Require(options.precision == DType::kF32 ||
              (options.precision == DType::kBF16 && options.device.is_cuda()),
          "Context", options.device, " cannot compute in ", options.precision);
  Require(options.threads >= 0, "Context", "cannot run on ", options.threads, " threads");
  Require(options.max_cached_bytes >= 0, "Context", "cannot cache ", options.max_cached_bytes,
          " bytes");
  Require(!options.cuda_stream || options.device.is_cuda(), "Context",
          "a CUDA stream needs a GPU as the device, got ", options.device);
#ifdef REEL_WITH_CUDA
  if (options.device.is_cuda()) return std::make_unique<internal::CudaContext>(options);
#endif
  return std::make_unique<internal::CpuContext>(options);
}

}  // namespace

Context::Context(const ContextOptions& options)
    : options_(options), random_(options.seed), backend_(MakeBackend(options)) {}

Context::~Context() = default;

Context& Context::Current() {
  return innermost_scope != nullptr ? innermost_scope->context_ : ThreadContext();
}

Context& Context::For(Device device) {
  Context* context = Find(device);
  if (context == nullptr)
    Fail("Context", "tensors on ", device, " need a ContextScope for that device on this thread");
  return *context;
}

Context* Context::Find(Device device) {
  for (const ContextScope* scope = innermost_scope; scope != nullptr; scope = scope->outer_) {
    if (scope->context_.device() == device) return &scope->context_;
  }
  return device.is_cuda() ? nullptr : &ThreadContext();
}

CUstream_st* Context::cuda_stream() const {
#ifdef REEL_WITH_CUDA
  if (device().is_cuda()) return static_cast<internal::CudaContext&>(backend()).stream();
#endif
  Fail("Context", device(), " has no CUDA stream");
}

std::string Context::Describe() const { return backend().Describe(); }
int64_t Context::capture() const { return backend().capture(); }
void Context::Synchronize() const { backend().Synchronize(); }

int64_t Context::bytes_in_use() const { return backend().allocator().bytes_in_use(); }
int64_t Context::bytes_cached() const { return backend().allocator().bytes_cached(); }
int64_t Context::TakePeakBytes() const { return backend().allocator().TakePeak(); }
void Context::ReleaseCachedMemory() const { backend().allocator().ReleaseCache(); }

double Context::Time(const std::function<void()>& work) const {
  const std::shared_ptr<void> start = backend().Now();
  work();
  const std::shared_ptr<void> end = backend().Now();
  Synchronize();
  return backend().SecondsBetween(start.get(), end.get());
}

std::optional<Noise> Context::DrawNoise() {
  if (!has_noise()) return std::nullopt;
  return Noise{noise_.key, noise_.site++};
}

internal::DeviceContext& Context::backend() const {
  backend_->Activate();
  return *backend_;
}

Device CurrentDevice() { return Context::Current().device(); }

ContextScope::ContextScope(Context& context)
    : context_(context), outer_(std::exchange(innermost_scope, this)) {}

ContextScope::~ContextScope() { innermost_scope = outer_; }

NoiseScope::NoiseScope(const Tensor& key) : context_(Context::For(key.device())) {
  Require(key.dtype() == DType::kI64 && key.size() == 1, "NoiseScope",
          "the key must be one i64, got ", key);
  outer_ = std::exchange(context_.noise_, {key, 0});
}

NoiseScope::NoiseScope(Context& context, Noise noise)
    : context_(context), outer_(std::exchange(context.noise_, std::move(noise))) {}

NoiseScope::~NoiseScope() { context_.noise_ = std::move(outer_); }

}  // namespace reel
