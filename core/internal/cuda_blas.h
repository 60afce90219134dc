// cuBLASLt, which is loaded by the first use of a GPU. Linking it would cost every process over
// 100 MB, and keep a program from starting where it is not installed.
#pragma once

#include <string_view>

#include <absl/status/statusor.h>
#include <cublasLt.h>

namespace reel::internal {

struct Cublas {
  // Tries once.
  static const absl::StatusOr<Cublas>& Load();
  // Throws if that has failed.
  static const Cublas& Get();
  // That of GPU number `index`, which must be the current one. All contexts share it, and it is
  // never destroyed: that would wait for the whole device, and so spoil any thread's capture.
  static cublasLtHandle_t HandleOf(int index);

  decltype(&cublasLtCreate) create;
  decltype(&cublasLtGetStatusString) status_string;
  decltype(&cublasLtMatrixLayoutInit_internal) init_layout;
  decltype(&cublasLtMatrixLayoutSetAttribute) set_in_layout;
  decltype(&cublasLtMatmulDescInit_internal) init_operation;
  decltype(&cublasLtMatmulDescSetAttribute) set_in_operation;
  decltype(&cublasLtMatmulPreferenceInit_internal) init_preference;
  decltype(&cublasLtMatmulPreferenceSetAttribute) set_in_preference;
  decltype(&cublasLtMatmulAlgoGetHeuristic) choose_algorithm;
  decltype(&cublasLtMatmul) multiply;
};

void Check(cublasStatus_t status, std::string_view action);

}  // namespace reel::internal
