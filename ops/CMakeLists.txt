# An op's folder holds x.cc, x_cpu.cc and x_cuda.cu.
set(families
  attention conv dropout elementwise embedding layout loss norm position ranking reduce top_targets)
foreach(family IN LISTS families)
  list(APPEND sources ${family}/${family}.cc ${family}/${family}_cpu.cc)
  list(APPEND cuda_sources ${family}/${family}_cuda.cu)
endforeach()

reel_add_library(ops
  SOURCES
    ${sources}
    attention/cached_cpu.cc
    conv/static_conv.cc
    elementwise/arithmetic.cc elementwise/losses.cc
    internal/checks.cc internal/few_rows_cpu.cc internal/gemm.cc internal/gemm_cpu.cc
    internal/scatter_cpu.cc internal/score_tiles.cc internal/sum_rows_cpu.cc
    internal/table_sketch.cc
    lazy/fused_linear.cc lazy/lazy.cc lazy/one_row_cpu.cc
    linear/linear.cc linear/weight_gradients.cc
    loss/sampled_cpu.cc
    ranking/tiles.cc
  CUDA_SOURCES
    ${cuda_sources}
    attention/backward_mma.cu attention/cached_cuda.cu attention/forward_mma.cu
    conv/generated_mma.cu conv/step_cuda.cu
    internal/gemm_cuda.cc internal/scatter_cuda.cu internal/sort_rows_cuda.cu
    internal/sum_rows_cuda.cu
    lazy/backward_mma.cu lazy/few_rows_cuda.cu lazy/forward_mma.cu
    linear/weight_gradients_mma.cu
    loss/hidden_cuda.cu loss/sampled_cuda.cu loss/states_mma.cu loss/table_mma.cu
    position/backward_cuda.cu
    ranking/sweep_mma.cu
    top_targets/sparse_cuda.cu
  PUBLIC reel::autograd
  PRIVATE reel::dnnl)
