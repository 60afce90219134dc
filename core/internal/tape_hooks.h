// What Reel's own kernels keep beside a tape in order to save launches.
#pragma once

#include <map>
#include <memory>
#include <typeindex>
#include <unordered_map>

#include "reel/core/tensor.h"

namespace reel::internal {

// Work on gradients that several ops share, because it is cheaper done at once.
class DeferredWork : public std::enable_shared_from_this<DeferredWork> {
 public:
  virtual ~DeferredWork() = default;

  // Does whatever has been put off so far. It may be called any number of times.
  virtual void Finish() = 0;
  // Drops what it has not begun, and has the device wait for the rest.
  virtual void Abandon() noexcept {}

 protected:
  // A buffer for a Gradient, which this fills completely. The tape has it finish before anything
  // reads the buffer.
  Tensor OverwriteLater(auto& gradient) { return gradient.OverwriteLater(shared_from_this()); }
};

// A Tape has one, for as long as it is in scope.
class TapeHooks {
 public:
  TapeHooks();
  ~TapeHooks();
  TapeHooks(const TapeHooks&) = delete;
  TapeHooks& operator=(const TapeHooks&) = delete;

  // Ends the scope early.
  void Leave();

  // Offers a copy of a whole watched tensor in a narrower dtype, so that ops need not each make
  // their own. Neither may change until the backward pass is over, which ends the offer.
  void OfferRounded(const Tensor& tensor, const Tensor& rounded);

  // Says that a gradient is the scalar 1.
  void NoteOne(const Tensor& seed) { one_ = seed; }

  // The tape's one instance of a kind of DeferredWork.
  template <typename Work>
  std::shared_ptr<Work> Deferred() {
    std::shared_ptr<DeferredWork>& work = deferred_[typeid(Work)];
    if (work == nullptr) work = std::make_shared<Work>();
    return std::static_pointer_cast<Work>(work);
  }
  void FinishDeferred() const;

  // Whether the backward pass has failed or not.
  void EndPass() noexcept;

 private:
  friend Tensor Rounded(const Tensor& tensor, DType dtype);
  friend bool IsKnownAsOne(const Tensor& gradient);

  TapeHooks* outer_;
  Tensor one_;
  std::unordered_map<const Storage*, Tensor> rounded_;
  std::map<std::type_index, std::shared_ptr<DeferredWork>> deferred_;
};

// Whether a gradient is the seed of a tape in scope, so that an op need not multiply by it.
bool IsKnownAsOne(const Tensor& gradient);

// Rounds a weight that will not change again to the current context's precision, so that ops need
// not at every call. The context keeps both.
void Freeze(const Tensor& weight);

// `tensor` in `dtype`: a copy that a tape in scope was offered, a frozen one, or a new one.
// A copy passes no gradient, so an op records `tensor` itself as its input.
Tensor Rounded(const Tensor& tensor, DType dtype);

}  // namespace reel::internal
