#include "reel/ops/internal/checks.h"

#include <vector>

#include "reel/autograd/tape.h"
#include "reel/core/context.h"
#include "reel/ops/embedding/embedding_kernels.h"
#include "reel/ops/internal/dispatch_indices.h"

namespace reel::internal {

void RequireFloats(std::string_view op, std::string_view name, const Tensor& x, OnCpu on_cpu) {
  Require(x.defined(), op, name, " is undefined");
  const DType dtype = x.dtype();
  if (x.device().is_cuda()) {
    Require(IsFloat(dtype) && dtype != DType::kF64, op, name, " must be f32, bf16 or f16, got ", x);
  } else if (on_cpu == OnCpu::kAnyFloat) {
    Require(IsFloat(dtype), op, name, " must be f32, bf16, f16 or f64, got ", x);
  } else {
    Require(dtype == SumType(dtype), op, name, " must be f32 or f64, got ", x);
  }
}

void RequireMatrix(std::string_view op, std::string_view name, const Tensor& x, OnCpu on_cpu) {
  RequireFloats(op, name, x, on_cpu);
  Require(x.rank() == 2 && x.cols() > 0, op, name, " must be [rows, dim] with dim > 0, got ", x);
}

void RequireOperand(std::string_view op, std::string_view name, const Tensor& other,
                    const Shape& shape, const Tensor& x) {
  RequireFloats(op, name, other);
  Require(other.shape() == shape, op, name, " must be ", shape, " to go with ", x, ", got ", other);
  Require(other.device() == x.device() && (other.dtype() == x.dtype() || x.device().is_cuda()), op,
          name, " is ", other, ", which cannot be combined with ", x);
}

void RequireIndices(std::string_view op, std::string_view name, const Indices& indices,
                    int64_t count, Device device) {
  RequireExactly(op, name, indices.tensor(), DType::kI64, {count}, device);
}

void RequireTargets(std::string_view op, const Indices& num_targets, const Segments& segments,
                    int64_t rows_each) {
  RequireIndices(op, "num_targets", num_targets, segments.sequences(), segments.device());
  const std::span counts = num_targets.known();
  const std::span offsets = segments.known_offsets();
  for (size_t b = 0; b < counts.size(); ++b) {
    Require(counts[b] >= 0, op, "num_targets[", b, "] is ", counts[b]);
    if (offsets.empty()) continue;
    const int64_t length = offsets[b + 1] - offsets[b];
    Require(counts[b] <= length / rows_each, op, "num_targets[", b, "] is ", counts[b],
            ", but that sequence of ", length, " rows has room for ", length / rows_each);
  }
}

void RequireTargetRows(std::string_view op, const TargetRows& targets, const Segments& segments) {
  const int64_t rows = segments.rows();
  const Device device = segments.device();
  RequireExactly(op, "the targets' places", targets.places, DType::kI32, {rows}, device);
  RequireExactly(op, "the targets' bits", targets.bits, DType::kI64, {rows / 64 + 2}, device);
  RequireIds(op, "the targets' history", targets.history, {targets.history.size()}, device, rows);
}

void RequireSlots(std::string_view op, const Indices& slots, const Tensor& cache, int64_t least,
                  bool written) {
  const std::span known = slots.known();
  std::vector<bool> taken(written && known.size() > 1 ? cache.rows() : 0);
  for (const int64_t slot : known) {
    Require(slot >= least && slot < cache.rows(), op, "there is no slot ", slot, " in ", cache);
    if (slot < 0 || taken.empty()) continue;
    Require(!taken[slot], op, "two sequences would write slot ", slot);
    taken[slot] = true;
  }
}

void RequireExactly(std::string_view op, std::string_view name, const Tensor& tensor, DType dtype,
                    const Shape& shape, Device device) {
  Require(tensor.defined() && tensor.dtype() == dtype && tensor.shape() == shape &&
              tensor.device() == device && tensor.contiguous(),
          op, name, " must be contiguous ", dtype, shape, " on ", device, ", got ", tensor);
}

void RequireIds(std::string_view op, std::string_view name, const Tensor& ids, const Shape& shape,
                Device device, int64_t count, std::string_view counted) {
  RequireExactly(op, name, ids, DType::kI32, shape, device);
  if (device.is_cuda()) return;
  for (const int32_t id : ids.span<const int32_t>()) {
    Require(id < count, op, name, " holds id ", id, ", but the table has ", count, " ", counted);
  }
}

Tensor NarrowIds(std::string_view op, const Tensor& ids) {
  Require(ids.defined() && (ids.dtype() == DType::kI32 || ids.dtype() == DType::kI64), op,
          "ids must be i32 or i64, got ", ids);
  Tensor given = ids.Contiguous();
  if (given.dtype() == DType::kI32) return given;
  if (!given.device().is_cuda()) {
    for (const int64_t id : given.span<const int64_t>())
      Require(id < IdNarrower::kTooLarge, op, "id ", id, " is too large for any table");
  }
  Tensor narrow = given.EmptyLike(given.shape(), DType::kI32);
  DispatchIndices(given, given.size(), IdNarrower{given.data<int64_t>(), narrow.data<int32_t>()});
  return narrow;
}

void RequireConstant(std::string_view op, std::string_view name, const Tensor& tensor) {
  Require(Tape::Recording({tensor}) == nullptr, op, "it has no gradient for ", name,
          ", which depends on a watched tensor; Detach that");
}

DType ActivationType(const Tensor& source) {
  return source.dtype() == DType::kF32 ? Context::For(source.device()).precision() : source.dtype();
}

}  // namespace reel::internal
