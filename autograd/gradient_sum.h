#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "reel/autograd/gradient_total.h"
#include "reel/core/internal/tape_hooks.h"

namespace reel::internal {

// The gradient of one Storage, as contributions to it and to its views arrive.
//
// It avoids zeroing a buffer only to add to it. The first contribution to the whole, or to a range
// of columns (q, k and v of one projection), is written in place, and only the columns that nobody
// wrote are zeroed.
class GradientSum {
 public:
  explicit GradientSum(const std::shared_ptr<const Storage>& storage);

  int64_t size() const { return size_; }
  bool kept() const { return kept_; }
  // Whether this backward pass has contributed to it.
  bool reached() const { return reached_; }

  // The op that made the storage. Empty if none did.
  const std::string& maker() const { return maker_; }
  void set_maker(std::string_view op) { maker_ = op; }
  // Null, or why a gradient that came here could go no further.
  const char* cut() const { return cut_; }
  void set_cut(const char* cut) { cut_ = cut; }
  // Null unless KeepIn was called.
  const std::shared_ptr<GradientTotal>& total() const { return total_; }

  // Makes Release do nothing.
  void Keep() { kept_ = true; }
  // Sums into `total`, between the two calls below.
  void KeepIn(std::shared_ptr<GradientTotal> total) { total_ = std::move(total); }
  void BeginTotal();
  void FinishTotal();
  void Release();

  // A view that the caller must fill, or nothing if some of it already holds a contribution.
  Tensor Claim(const Layout& layout);
  // The same of the sum that this one would go to, with the slopes on the way there. It is nothing
  // too if there has been no such offer, or if this sum is wanted for itself.
  std::pair<Tensor, Tensor> ClaimBeyond(const Layout& layout);
  void OfferSlopes(GradientSum* source, std::weak_ptr<const Tensor> slopes) {
    source_ = source;
    slopes_ = std::move(slopes);
  }
  // The sum so far, to be added to.
  Tensor Writable(const Layout& layout);
  // If the sum is shared with others and `layout` is all of it, returns it and starts anew.
  Tensor GiveUpShared(const Layout& layout);
  // The sum so far, which may be shared with others.
  Tensor Read(const Layout& layout);
  // The same, which is not.
  Tensor Own(const Layout& layout);
  void Add(const Layout& layout, const Tensor& gradient);

  // Notes that a contribution is complete only once `work` has finished.
  void Await(std::shared_ptr<DeferredWork> work);

 private:
  bool IsShared() const { return adopted_ && buffer_.storage().use_count() > 1; }
  void Settle();
  void Allocate();
  void ZeroUnwritten();

  // Pins the address by which the tape knows the storage, but not the memory.
  std::weak_ptr<const Storage> identity_;
  int64_t size_;
  DType dtype_;
  Device device_;
  std::string maker_;
  const char* cut_ = nullptr;

  GradientSum* source_ = nullptr;
  std::weak_ptr<const Tensor> slopes_;

  Tensor buffer_;
  // Which columns hold values, seeing the buffer as a matrix of this many columns.
  std::vector<bool> written_;
  std::vector<std::shared_ptr<DeferredWork>> awaited_;
  bool kept_ = false;
  bool reached_ = false;
  std::shared_ptr<GradientTotal> total_;
  int64_t earlier_passes_ = 0;
  // Whether the buffer is a contribution that was adopted instead of copied.
  bool adopted_ = false;
};

}  // namespace reel::internal
