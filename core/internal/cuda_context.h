#pragma once

#include <array>

#include "reel/core/context.h"
#include "reel/core/internal/device_context.h"

// What CUDA's handles point to, declared here so that ops can dispatch without CUDA's headers.
struct CUevent_st;
struct cublasLtContext;

namespace reel::internal {

// The shared memory that a block can have on every GPU that Reel supports. An A10, an L4 and an
// RTX 4090 have no more.
constexpr int kLeastSharedBytes = 99 << 10;
// The same on an H100 or an H200.
constexpr int kHopperSharedBytes = 227 << 10;

// Queues every op on one stream of one GPU, except for those of an Aside.
class CudaContext final : public DeviceContext {
 public:
  explicit CudaContext(const ContextOptions& options);
  ~CudaContext() override;

  // Empty if GPU number `index` is usable. Asking does not start that GPU.
  static std::string WhyUnavailable(int index);

  CUstream_st* stream() const { return stream_.get(); }
  // The same for one who may outlive the context. It expires only when its work is done.
  std::weak_ptr<CUstream_st> WeakStream() const;
  cublasLtContext* blas() const { return blas_; }

  int multiprocessors() const { return multiprocessors_; }
  // The most shared memory that a block can have. The environment variable REEL_MAX_SHARED_BYTES
  // lowers it, so that one GPU can test what another would run.
  int shared_bytes() const { return shared_bytes_; }
  // Whether this GPU's code and driver let a kernel be placed before the previous one has ended.
  bool launches_early() const { return launches_early_; }
  // Whether that code has Hopper's own instructions, and may use all of its shared memory.
  bool runs_sm90a() const { return runs_sm90a_ && shared_bytes_ >= kHopperSharedBytes; }

  // Scratch memory for cuBLASLt. Being fixed, it also fixes which algorithms qualify.
  static constexpr int64_t kBlasWorkspaceBytes = int64_t{32} << 20;
  void* BlasWorkspace();

  std::string Describe() const override;
  void Activate() override;
  void Synchronize() override;
  std::shared_ptr<void> Now() override;
  double SecondsBetween(void* start, void* end) override;
  void BeginRange(std::string_view name, std::string_view suffix) override;
  void EndRange() override;
  void SetBytes(ByteRows target, int64_t rows, int64_t width, uint8_t value) override;
  void Copy(ByteRows source, ByteRows target, int64_t rows, int64_t width) override;
  void Upload(void* target, int64_t bytes, const std::function<void(void*)>& write) override;
  void Download(const void* source, void* host, int64_t bytes) override;
  std::function<void()> Fork(const std::function<void()>& work) override;
  std::function<void()> Capture(std::function<void()> work) override;
  int64_t capture() const override { return capturing_ ? captures_ : 0; }

 private:
  // An upload goes from pinned memory to the device on a stream of its own, while earlier work
  // runs, and from there to its target in its turn. An event passes after each of the two copies.
  struct StagingBuffer {
    std::shared_ptr<void> host;
    std::shared_ptr<void> device;
    int64_t bytes = 0;
    std::shared_ptr<CUevent_st> arrived;
    std::shared_ptr<CUevent_st> drained;
  };

  void UploadStaged(void* target, int64_t bytes, const std::function<void(void*)>& write);
  void RequireNotCapturing(std::string_view action) const;

  int index_;
  int multiprocessors_;
  int shared_bytes_;
  bool launches_early_ = false;
  bool runs_sm90a_ = false;
  std::shared_ptr<CUstream_st> stream_;
  std::shared_ptr<CUstream_st> side_stream_;
  std::shared_ptr<CUstream_st> upload_stream_;
  cublasLtContext* blas_ = nullptr;
  std::shared_ptr<void> blas_workspace_;
  // Used in turn, which bounds how far the host runs ahead of the device.
  std::array<StagingBuffer, 8> staging_;
  size_t uploads_ = 0;
  bool capturing_ = false;
  int64_t captures_ = 0;
};

}  // namespace reel::internal
