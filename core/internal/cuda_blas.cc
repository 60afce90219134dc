#include "reel/core/internal/cuda_blas.h"

#include <map>
#include <mutex>
#include <string>

#include "reel/core/error.h"
#include "reel/core/internal/shared_library.h"

namespace reel::internal {

const absl::StatusOr<Cublas>& Cublas::Load() {
  static const absl::StatusOr<Cublas> loaded = []() -> absl::StatusOr<Cublas> {
    const std::string name = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
    SharedLibrary library(name, REEL_CUBLAS_FOLDER);
    Cublas blas = {};
    library.Find("cublasLtCreate", blas.create);
    library.Find("cublasLtGetStatusString", blas.status_string);
    library.Find("cublasLtMatrixLayoutInit_internal", blas.init_layout);
    library.Find("cublasLtMatrixLayoutSetAttribute", blas.set_in_layout);
    library.Find("cublasLtMatmulDescInit_internal", blas.init_operation);
    library.Find("cublasLtMatmulDescSetAttribute", blas.set_in_operation);
    library.Find("cublasLtMatmulPreferenceInit_internal", blas.init_preference);
    library.Find("cublasLtMatmulPreferenceSetAttribute", blas.set_in_preference);
    library.Find("cublasLtMatmulAlgoGetHeuristic", blas.choose_algorithm);
    library.Find("cublasLtMatmul", blas.multiply);
    if (library.whole()) return blas;
    return absl::FailedPreconditionError("a GPU needs " + name +
                                         " of the CUDA Toolkit, which did not load");
  }();
  return loaded;
}

const Cublas& Cublas::Get() {
  const absl::StatusOr<Cublas>& blas = Load();
  Require(blas.ok(), "cuBLASLt", blas.status().message());
  return *blas;
}

cublasLtHandle_t Cublas::HandleOf(int index) {
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  const std::scoped_lock lock(mutex);
  cublasLtHandle_t& handle = handles[index];
  if (handle == nullptr) Check(Get().create(&handle), "start-up");
  return handle;
}

void Check(cublasStatus_t status, std::string_view action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED)
    throw OutOfMemory("cuBLASLt: " + std::string(action) + " ran out of memory");
  Fail("cuBLASLt", action, " failed: ", Cublas::Get().status_string(status));
}

}  // namespace reel::internal
