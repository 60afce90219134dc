#pragma once

#include <memory>
#include <span>
#include <utility>

namespace reel {

// Immutable values whose copies share one storage, be it a container or a mapped file.
template <typename T>
class SharedArray {
 public:
  SharedArray() = default;
  // `owner` keeps `values` alive.
  SharedArray(std::span<const T> values, std::shared_ptr<const void> owner)
      : values_(values), owner_(std::move(owner)) {}
  // A move is a copy, since it would leave a view without its owner.
  SharedArray(const SharedArray&) = default;
  SharedArray& operator=(const SharedArray&) = default;

  template <typename Container>
  static SharedArray Of(Container values) {
    const auto owner = std::make_shared<const Container>(std::move(values));
    return {std::span<const T>(*owner), owner};
  }

  std::span<const T> operator*() const { return values_; }
  const std::span<const T>* operator->() const { return &values_; }
  const T& operator[](size_t index) const { return values_[index]; }

 private:
  std::span<const T> values_;
  std::shared_ptr<const void> owner_;
};

}  // namespace reel
