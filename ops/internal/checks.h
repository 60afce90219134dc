// Argument checks that ops share. Each throws an Error that names the op and the argument.
#pragma once

#include <string_view>

#include "reel/core/error.h"
#include "reel/core/jagged.h"
#include "reel/core/target_rows.h"

namespace reel::internal {

// The dtypes that an op takes on the CPU. A GPU computes in f32, bf16 and f16.
enum class OnCpu : uint8_t { kF32OrF64, kAnyFloat };

// `x` has a dtype in which its device computes.
void RequireFloats(std::string_view op, std::string_view name, const Tensor& x,
                   OnCpu on_cpu = OnCpu::kF32OrF64);

// As above, with two dimensions.
void RequireMatrix(std::string_view op, std::string_view name, const Tensor& x,
                   OnCpu on_cpu = OnCpu::kF32OrF64);

// `other` has this shape and can meet `x` in a kernel: the same device, and on the CPU, where
// nothing is mixed, the same dtype.
void RequireOperand(std::string_view op, std::string_view name, const Tensor& other,
                    const Shape& shape, const Tensor& x);

// `indices` has one value for each of `count` things, on `device`.
void RequireIndices(std::string_view op, std::string_view name, const Indices& indices,
                    int64_t count, Device device);

// `num_targets` says how many targets, of `rows_each` rows, end each of the sequences.
void RequireTargets(std::string_view op, const Indices& num_targets, const Segments& segments,
                    int64_t rows_each = 1);

// `targets` were made for these sequences, and are on their device.
void RequireTargetRows(std::string_view op, const TargetRows& targets, const Segments& segments);

// `slots` name rows of `cache`, from `least` on, and if they are to be written none of them twice.
void RequireSlots(std::string_view op, const Indices& slots, const Tensor& cache, int64_t least,
                  bool written);

// `tensor` has exactly this dtype and shape, is contiguous, and is on `device`.
void RequireExactly(std::string_view op, std::string_view name, const Tensor& tensor, DType dtype,
                    const Shape& shape, Device device);

// `ids` are i32 as above, and below `count`; a negative id stands for none. Values on a GPU cannot
// be read here: kernels there treat an id that is too large as none.
void RequireIds(std::string_view op, std::string_view name, const Tensor& ids, const Shape& shape,
                Device device, int64_t count, std::string_view counted = "rows");

// `ids` as contiguous i32, given that or i64. On the CPU an id beyond i32 is an error. On a GPU it
// becomes one that is too large for any table.
Tensor NarrowIds(std::string_view op, const Tensor& ids);

// The op has no gradient for `tensor`, so no tape may need one.
void RequireConstant(std::string_view op, std::string_view name, const Tensor& tensor);

// The dtype of activations that are made from `source`: for f32, the context's precision.
DType ActivationType(const Tensor& source);

}  // namespace reel::internal
