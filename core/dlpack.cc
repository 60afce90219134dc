#include "reel/core/dlpack.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include <dlpack/dlpack.h>

#include "reel/core/error.h"

namespace reel {
namespace {

constexpr std::array<std::pair<DType, DLDataTypeCode>, 7> kTypeCodes = {{
    {DType::kF32, kDLFloat},
    {DType::kBF16, kDLBfloat},
    {DType::kF16, kDLFloat},
    {DType::kF64, kDLFloat},
    {DType::kU8, kDLUInt},
    {DType::kI32, kDLInt},
    {DType::kI64, kDLInt},
}};

// What an exported tensor points into.
struct Export {
  Tensor tensor;
  std::array<int64_t, Shape::kMaxRank> dims{};
  std::array<int64_t, Shape::kMaxRank> strides{};
  DLManagedTensor managed = {.dl_tensor = {.device = {kDLCPU, 0}}};
};

DType ImportDType(DLDataType type) {
  for (const auto& [dtype, code] : kTypeCodes) {
    if (type.code == code && type.bits == 8 * SizeOf(dtype) && type.lanes == 1) return dtype;
  }
  Fail("FromDLPack", "no dtype has type code ", int{type.code}, " and ", int{type.bits}, " bits");
}

Device ImportDevice(DLDevice device) {
  if (device.device_type == kDLCUDA) return Device::Cuda(device.device_id);
  Require(device.device_type == kDLCPU, "FromDLPack", "device type ", device.device_type,
          " is neither the CPU nor CUDA");
  return Device::Cpu();
}

int64_t ImportRowStride(const DLTensor& source, const Shape& shape) {
  if (source.strides == nullptr || shape.size() <= 1) return shape.cols();
  int64_t dense = 1;
  for (int axis = shape.rank() - 1; axis > 0; dense *= shape[axis--]) {
    Require(shape[axis] == 1 || source.strides[axis] == dense, "FromDLPack", "the rows of ", shape,
            " are not contiguous");
  }
  const int64_t stride = shape.rows() == 1 ? dense : source.strides[0];
  Require(stride == dense || (stride > dense && shape.rank() > 1), "FromDLPack", shape,
          " cannot have a row stride of ", stride);
  return stride;
}

}  // namespace

DLManagedTensor* ToDLPack(const Tensor& tensor) {
  const Device device = tensor.device();
  const DType dtype = tensor.dtype();
  auto* exported = new Export{.tensor = tensor};
  std::ranges::copy(tensor.shape().dims(), exported->dims.begin());
  int64_t dense = 1;
  for (int axis = tensor.rank() - 1; axis > 0; dense *= tensor.shape()[axis--]) {
    exported->strides[axis] = dense;
  }
  exported->strides[0] = tensor.row_stride();
  const auto code =
      std::ranges::find(kTypeCodes, dtype, [](auto entry) { return entry.first; })->second;
  exported->managed = {
      .dl_tensor = {.data = tensor.raw(),
                    .device = device.is_cuda() ? DLDevice{kDLCUDA, device.cuda_index()}
                                               : DLDevice{kDLCPU, 0},
                    .ndim = tensor.rank(),
                    .dtype = {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)),
                              1},
                    .shape = exported->dims.data(),
                    .strides = exported->strides.data()},
      .manager_ctx = exported,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }};
  return &exported->managed;
}

Tensor FromDLPack(DLManagedTensor* managed) {
  Require(managed != nullptr, "FromDLPack", "got a null pointer");
  const DLTensor& source = managed->dl_tensor;
  const DType dtype = ImportDType(source.dtype);
  const Device device = ImportDevice(source.device);
  const Shape shape(std::span<const int64_t>(source.shape, source.ndim));
  const int64_t stride = ImportRowStride(source, shape);
  const int64_t span = shape.size() == 0 ? 0 : (shape.rows() - 1) * stride + shape.cols();
  Require(source.data != nullptr || span == 0, "FromDLPack", shape, " has no data");
  Require((reinterpret_cast<uintptr_t>(source.data) + source.byte_offset) % SizeOf(dtype) == 0,
          "FromDLPack", "the memory is not aligned for ", dtype);

  const std::shared_ptr<void> memory(static_cast<std::byte*>(source.data) + source.byte_offset,
                                     [managed](void*) {
                                       if (managed->deleter != nullptr) managed->deleter(managed);
                                     });
  return Tensor::Wrap(memory, {span}, dtype, device).View({shape, 0, stride});
}

}  // namespace reel
