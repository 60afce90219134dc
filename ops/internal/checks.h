// Argument checks that ops share. Each throws an Error that names the op and the argument.
#pragma once

#include <string_view>

#include "reel/core/error.h"
#include "reel/core/jagged.h"

namespace reel::internal {

// `x` has a dtype in which its device computes: f32 or f64 on the CPU, f32 or bf16 on a GPU.
void RequireFloats(std::string_view op, std::string_view name, const Tensor& x);

// As above, with two dimensions.
void RequireMatrix(std::string_view op, std::string_view name, const Tensor& x);

// `other` has this shape and can meet `x` in a kernel: the same device, and on the CPU, where
// nothing is mixed, the same dtype.
void RequireOperand(std::string_view op, std::string_view name, const Tensor& other,
                    const Shape& shape, const Tensor& x);

// `tensor` has exactly this dtype and shape, is contiguous, and is on `device`.
void RequireExactly(std::string_view op, std::string_view name, const Tensor& tensor, DType dtype,
                    const Shape& shape, Device device);

// `ids` are i32 as above, and below `count`; a negative id stands for none. Values on a GPU cannot
// be read here: kernels there treat an id that is too large as none.
void RequireIds(std::string_view op, std::string_view name, const Tensor& ids, const Shape& shape,
                Device device, int64_t count);

}  // namespace reel::internal
