#pragma once

#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "reel/core/shape.h"
#include "reel/core/storage.h"

namespace reel {

class ParameterHold;

// Where a tensor's elements lie in its storage. A row is contiguous; rows may be spaced apart.
struct Layout {
  Shape shape;
  int64_t offset = 0;
  int64_t row_stride = 0;

  bool contiguous() const { return shape.rows() <= 1 || row_stride == shape.cols(); }
  bool operator==(const Layout&) const = default;
};

// False if two layouts of one storage are rows, or columns, that share no element.
bool MayOverlap(const Layout& a, const Layout& b);

// An array with a run-time dtype and device. Copies are cheap and share their elements, and `const`
// protects the handle, not the elements.
//
// Views (Rows, Columns, Reshape) and copies (To, Clone, Contiguous) pass gradients to the tensor
// that they come from. Detach cuts them off.
class Tensor {
 public:
  // An undefined tensor, which stands for an absent optional argument.
  Tensor() = default;
  Tensor(const Tensor& other) : storage_(other.storage_), layout_(other.layout_) {}
  Tensor(Tensor&& other) noexcept;
  // These throw if they would replace a parameter that an optimizer holds.
  Tensor& operator=(const Tensor& other) { return *this = Tensor(other); }
  Tensor& operator=(Tensor&& other);  // NOLINT(performance-noexcept-move-constructor)
  ~Tensor();

  static Tensor Empty(const Shape& shape, DType dtype, Device device = CurrentDevice());
  static Tensor Zeros(const Shape& shape, DType dtype, Device device = CurrentDevice());
  static Tensor Full(const Shape& shape, double value, DType dtype,
                     Device device = CurrentDevice());

  // A one-dimensional copy of `values`.
  template <typename T>
  static Tensor Of(const std::vector<T>& values, Device device = CurrentDevice()) {
    return FromHost(values.data(), std::ssize(values), DTypeOf<T>(), device);
  }

  // A contiguous tensor over existing memory, which the pointer's owner keeps alive. If it is
  // `read_only`, whatever would change it or a view of it in place throws instead.
  static Tensor Wrap(std::shared_ptr<void> memory, const Shape& shape, DType dtype, Device device,
                     bool read_only = false);

  // The same over memory that the caller keeps alive for as long as the tensor or a view is in use.
  template <typename T>
  static Tensor Borrow(T* memory, const Shape& shape, Device device = Device::Cpu()) {
    return Wrap({std::shared_ptr<void>(), memory}, shape, DTypeOf<T>(), device);
  }

  bool defined() const { return storage_ != nullptr; }
  DType dtype() const { return storage()->dtype; }
  Device device() const { return storage()->device; }
  bool read_only() const { return storage()->read_only; }
  const Shape& shape() const { return layout_.shape; }
  int rank() const { return shape().rank(); }
  int64_t rows() const { return shape().rows(); }
  int64_t cols() const { return shape().cols(); }
  int64_t size() const { return shape().size(); }
  int64_t bytes() const { return size() * SizeOf(dtype()); }
  int64_t row_stride() const { return layout_.row_stride; }
  bool contiguous() const { return layout_.contiguous(); }
  const Layout& layout() const { return layout_; }
  const std::shared_ptr<const Storage>& storage() const;

  // The first element, in the device's memory. Null for an undefined tensor.
  void* raw() const;
  template <typename T>
  T* data() const {
    return static_cast<T*>(RawAs(DTypeOf<T>()));
  }

  // The elements of a contiguous CPU tensor. To read them, make T const: otherwise a tape in scope
  // keeps a copy, to see whether they change.
  template <typename T>
  std::span<T> span() const {
    Expose(!std::is_const_v<T>);
    return {data<T>(), static_cast<size_t>(size())};
  }

  Tensor Rows(int64_t begin, int64_t end) const;
  Tensor Columns(int64_t begin, int64_t end) const;
  Tensor Reshape(const Shape& shape) const;
  // Any part of this tensor's storage.
  Tensor View(const Layout& layout) const;

  // This tensor if it already matches, else a copy. Floats convert only to floats.
  Tensor To(Device device) const;
  Tensor To(DType dtype) const;
  Tensor Contiguous() const;
  Tensor Clone() const;
  // The same elements, not a copy, as a constant through which no gradient passes.
  Tensor Detach() const;

  // An uninitialised, contiguous tensor on the same device.
  Tensor EmptyLike() const { return EmptyLike(shape(), dtype()); }
  Tensor EmptyLike(const Shape& shape, DType dtype) const { return Empty(shape, dtype, device()); }

  // Copies the elements to the host, converting floats to `T`. Waits for the device.
  template <typename T>
  std::vector<T> ToVector() const {
    const Tensor host = Detach().To(Device::Cpu()).To(DTypeOf<T>()).Contiguous();
    const std::span values = host.span<const T>();
    return {values.begin(), values.end()};
  }

  // The only element of a float tensor. Waits for the device.
  double Item() const;

  // In-place changes. `source` has this shape, and for CopyFrom may be on another device. No
  // gradient passes back to it, so Backward throws if one should.
  void CopyFrom(const Tensor& source) const;
  void AddFrom(const Tensor& source) const;
  void SetZero() const;
  // Tells the tapes in scope of a change that is made through raw() or data(), which they cannot
  // see. Call it before the change, since it throws for a read-only tensor.
  void MarkChanged() const;
  // The same for new values that are made from `source`.
  void MarkChanged(const Tensor& source) const;

  // Makes assignment to this very handle throw, for as long as the result is kept.
  std::shared_ptr<const ParameterHold> Hold(const std::string& name);

 private:
  Tensor Copied(std::string_view op, DType dtype, Device device) const;
  static Tensor FromHost(const void* values, int64_t size, DType dtype, Device device);
  void* RawAs(DType dtype) const;
  void Expose(bool writable) const;

  std::shared_ptr<const Storage> storage_;
  Layout layout_;
  // A handle that is moved from this one has it too, but a copy is free.
  std::weak_ptr<ParameterHold> hold_;
};

// What an optimizer keeps of a parameter's handle, so that it is never replaced unnoticed.
class ParameterHold {
 public:
  ParameterHold(std::string name, const Tensor* place)
      : name_(std::move(name)), value_(*place), place_(place) {}

  // Throws if the handle has been given another tensor by way of a move, as std::swap does.
  void RequireInPlace() const;

 private:
  friend class Tensor;

  bool Is(const Tensor& tensor) const;
  [[noreturn]] void Refuse() const;

  std::string name_;
  Tensor value_;
  // Null once the handle is gone.
  const Tensor* place_;
};

// Prints the type, as in "f32[3, 4] on cpu".
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace reel
