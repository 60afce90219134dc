// Vector loads and stores for memory-bound kernels.
//
// A kernel computes on packs of eight f32 values, whatever its tensors store. The dtype is a
// run-time branch that a whole grid takes alike, so one instance of a kernel serves every mix of
// dtypes, widths and alignments.
#pragma once

#include "reel/core/internal/vector.cuh"

namespace reel::internal {

struct Pack {
  static constexpr int kSize = 8;

  // The pack whose element i is `element(i)`.
  template <typename Element>
  __device__ static Pack Generate(const Element& element) {
    Pack pack;
#pragma unroll
    for (int i = 0; i < kSize; ++i) pack[i] = element(i);
    return pack;
  }

  template <typename T>
  __device__ static Pack Of(const Vector<T, kSize>& vector) {
    return Generate([&](int i) { return vector[i]; });
  }

  template <typename T>
  __device__ Vector<T, kSize> As() const {
    return Vector<T, kSize>::Generate([&](int i) { return values[i]; });
  }

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  __device__ Pack operator+(const Pack& other) const {
    return Generate([&](int i) { return values[i] + other[i]; });
  }
  __device__ Pack operator*(const Pack& other) const {
    return Generate([&](int i) { return values[i] * other[i]; });
  }
  __device__ Pack operator*(float factor) const {
    return Generate([&](int i) { return values[i] * factor; });
  }
  __device__ Pack& operator+=(const Pack& other) { return *this = *this + other; }

  __device__ float Sum() const {
    return ((values[0] + values[1]) + (values[2] + values[3])) +
           ((values[4] + values[5]) + (values[6] + values[7]));
  }

  __device__ float Dot(const Pack& other) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) sum += values[i] * other[i];
    return sum;
  }

  float values[kSize];
};

// The rows of an f32, bf16 or f16 tensor. Columns past the end of a row read as zero and are not
// written.
class FloatMatrix : public Extent {
 public:
  explicit FloatMatrix(const Tensor& tensor)
      : Extent(tensor),
        data_(static_cast<char*>(tensor.raw())),
        dtype_(tensor.defined() ? tensor.dtype() : DType::kF32) {
    Require(IsFloat(dtype_) && dtype_ != DType::kF64, "CUDA", "cannot compute on ", tensor);
    vectors_ = HasAlignedRows() && dtype_ != DType::kF16;
  }

  // False for an undefined or empty tensor.
  __host__ __device__ explicit operator bool() const { return data_ != nullptr; }

  // Whether every row starts on a 16-byte boundary.
  __host__ __device__ bool HasAlignedRows() const {
    return (reinterpret_cast<uintptr_t>(data_) | stride * element_bytes()) % sizeof(uint4) == 0;
  }

  __device__ FloatMatrix Columns(int64_t begin, int64_t count) const {
    FloatMatrix slice = *this;
    slice.data_ = Address(0, begin);
    slice.cols = count;
    slice.vectors_ = vectors_ && begin % Pack::kSize == 0;
    return slice;
  }

  // How many elements of the pack at `col` lie inside a row. Negative beyond its end.
  __device__ int Remaining(int64_t col) const {
    return static_cast<int>(std::min(cols - col, int64_t{Pack::kSize}));
  }

  // The pack at `col` of the first row, if every row has a whole one of f32 there. Otherwise null.
  __device__ const float* FloatsAt(int64_t col) const {
    const bool plain = vectors_ && dtype_ == DType::kF32 && col + Pack::kSize <= cols;
    return plain ? reinterpret_cast<const float*>(data_) + col : nullptr;
  }

  // `col` is a multiple of the pack's size.
  __device__ Pack Load(int64_t row, int64_t col) const {
    const char* address = Address(row, col);
    if (!vectors_ || col + Pack::kSize > cols) return LoadSingly(address, dtype_, Remaining(col));
    return dtype_ == DType::kF32 ? LoadAs<float>(address) : LoadAs<BFloat16>(address);
  }

  __device__ void Store(int64_t row, int64_t col, const Pack& pack) const {
    char* address = Address(row, col);
    if (!vectors_ || col + Pack::kSize > cols) {
      StoreSingly(address, dtype_, Remaining(col), pack);
    } else if (dtype_ == DType::kF32) {
      StoreAs<float>(address, pack);
    } else {
      StoreAs<BFloat16>(address, pack);
    }
  }

  __device__ void StoreOrAdd(int64_t row, int64_t col, const Pack& pack, bool add) const {
    Store(row, col, add ? Load(row, col) + pack : pack);
  }

  __device__ float LoadOne(int64_t row, int64_t col) const {
    return Read(Address(row, col), dtype_, 0);
  }

  __device__ void StoreOne(int64_t row, int64_t col, float value) const {
    Write(Address(row, col), dtype_, 0, value);
  }

  // An f32 is added without waiting for its old value. To keep the result repeatable, no other
  // thread may add to the element in this launch.
  __device__ void StoreOrAddOne(int64_t row, int64_t col, float value, bool add) const {
    if (add && dtype_ == DType::kF32) {
      atomicAdd(reinterpret_cast<float*>(Address(row, col)), value);
    } else {
      StoreOne(row, col, add ? LoadOne(row, col) + value : value);
    }
  }

 private:
  template <typename T>
  __device__ static Pack LoadAs(const char* address) {
    return Pack::Of(Vector<T, Pack::kSize>::Load(reinterpret_cast<const T*>(address)));
  }

  template <typename T>
  __device__ static void StoreAs(char* address, const Pack& pack) {
    pack.As<T>().Store(reinterpret_cast<T*>(address));
  }

  __host__ __device__ int64_t element_bytes() const { return dtype_ == DType::kF32 ? 4 : 2; }

  __device__ char* Address(int64_t row, int64_t col) const {
    return data_ + (row * stride + col) * element_bytes();
  }

  __device__ static float Read(const char* address, DType dtype, int i) {
    if (dtype == DType::kF32) return reinterpret_cast<const float*>(address)[i];
    if (dtype == DType::kF16) return __half2float(reinterpret_cast<const __half*>(address)[i]);
    return __bfloat162float(reinterpret_cast<const __nv_bfloat16*>(address)[i]);
  }

  __device__ static void Write(char* address, DType dtype, int i, float value) {
    if (dtype == DType::kF32) {
      reinterpret_cast<float*>(address)[i] = value;
    } else if (dtype == DType::kF16) {
      reinterpret_cast<__half*>(address)[i] = __float2half_rn(value);
    } else {
      reinterpret_cast<__nv_bfloat16*>(address)[i] = __float2bfloat16_rn(value);
    }
  }

  // The rare paths stay out of line, which keeps kernels small and quick to compile.
  __device__ __noinline__ static Pack LoadSingly(const char* address, DType dtype, int count) {
    return Pack::Generate([&](int i) { return i < count ? Read(address, dtype, i) : 0.0F; });
  }

  __device__ __noinline__ static void StoreSingly(char* address, DType dtype, int count,
                                                  Pack pack) {
#pragma unroll
    for (int i = 0; i < Pack::kSize; ++i) {
      if (i < count) Write(address, dtype, i, pack[i]);
    }
  }

  char* data_;
  DType dtype_;
  bool vectors_;
};

}  // namespace reel::internal
