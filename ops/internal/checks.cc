#include "reel/ops/internal/checks.h"

namespace reel::internal {

void RequireFloats(std::string_view op, std::string_view name, const Tensor& x) {
  Require(x.defined(), op, name, " is undefined");
  const DType second = x.device().is_cuda() ? DType::kBF16 : DType::kF64;
  Require(x.dtype() == DType::kF32 || x.dtype() == second, op, name, " must be f32 or ", second,
          ", got ", x);
}

void RequireMatrix(std::string_view op, std::string_view name, const Tensor& x) {
  RequireFloats(op, name, x);
  Require(x.rank() == 2 && x.cols() > 0, op, name, " must be [rows, dim] with dim > 0, got ", x);
}

void RequireOperand(std::string_view op, std::string_view name, const Tensor& other,
                    const Shape& shape, const Tensor& x) {
  RequireFloats(op, name, other);
  Require(other.shape() == shape, op, name, " must be ", shape, " to go with ", x, ", got ", other);
  Require(other.device() == x.device() && (other.dtype() == x.dtype() || x.device().is_cuda()), op,
          name, " is ", other, ", which cannot be combined with ", x);
}

void RequireExactly(std::string_view op, std::string_view name, const Tensor& tensor, DType dtype,
                    const Shape& shape, Device device) {
  Require(tensor.defined() && tensor.dtype() == dtype && tensor.shape() == shape &&
              tensor.device() == device && tensor.contiguous(),
          op, name, " must be contiguous ", dtype, shape, " on ", device, ", got ", tensor);
}

void RequireIds(std::string_view op, std::string_view name, const Tensor& ids, const Shape& shape,
                Device device, int64_t count) {
  RequireExactly(op, name, ids, DType::kI32, shape, device);
  if (device.is_cuda()) return;
  for (const int32_t id : ids.span<const int32_t>()) {
    Require(id < count, op, name, " holds id ", id, ", but the table has ", count, " rows");
  }
}

}  // namespace reel::internal
