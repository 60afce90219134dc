#pragma once

#include "reel/core/internal/pack.cuh"

namespace reel::internal {

// The rows of an f32 or bf16 tensor, if they are whole, aligned packs. Unlike FloatMatrix it has no
// rare paths, and it widens in a step of its own, so that many loads can be in flight at once.
class AlignedMatrix {
 public:
  // The bits of a pack. bf16 fills only the first half.
  struct Loaded {
    uint4 halves[2];
  };

  explicit AlignedMatrix(const Tensor& tensor)
      : data_(static_cast<char*>(tensor.raw())),
        is_f32_(tensor.defined() && tensor.dtype() == DType::kF32),
        pitch_(tensor.row_stride() * element_bytes()) {
    Require(Fits(tensor), "CUDA", "the rows of ", tensor, " are not aligned");
  }

  // An undefined tensor fits.
  static bool Fits(const Tensor& tensor) {
    return !tensor.defined() ||
           ((tensor.dtype() == DType::kF32 || tensor.dtype() == DType::kBF16) &&
            tensor.cols() % Pack::kSize == 0 && FloatMatrix(tensor).HasAlignedRows());
  }

  __device__ explicit operator bool() const { return data_ != nullptr; }

  __device__ Loaded Fetch(int64_t row, int col) const {
    const auto* source = reinterpret_cast<const uint4*>(Address(row, col));
    Loaded loaded = {source[0]};
    if (is_f32_) loaded.halves[1] = source[1];
    return loaded;
  }

  __device__ Pack Widen(const Loaded& loaded) const {
    return is_f32_ ? WidenAs<float>(loaded) : WidenAs<BFloat16>(loaded);
  }

  __device__ void Store(int64_t row, int col, const Pack& pack) const {
    if (is_f32_) {
      pack.As<float>().Store(reinterpret_cast<float*>(Address(row, col)), Reuse::kLikely);
    } else {
      pack.As<BFloat16>().Store(reinterpret_cast<BFloat16*>(Address(row, col)), Reuse::kLikely);
    }
  }

 private:
  template <typename T>
  __device__ static Pack WidenAs(const Loaded& loaded) {
    Vector<T, Pack::kSize> vector;
    memcpy(&vector, &loaded, sizeof(vector));
    return Pack::Of(vector);
  }

  __host__ __device__ int element_bytes() const { return is_f32_ ? 4 : 2; }
  __device__ char* Address(int64_t row, int col) const {
    return data_ + row * pitch_ + col * element_bytes();
  }

  char* data_;
  bool is_f32_;
  int64_t pitch_;
};

}  // namespace reel::internal
