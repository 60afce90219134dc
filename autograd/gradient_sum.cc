#include "reel/autograd/gradient_sum.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace reel::internal {
namespace {

// Columns [begin, end) of every row of a matrix with `width` columns.
struct ColumnRange {
  int64_t width;
  int64_t begin;
  int64_t end;
};

std::optional<ColumnRange> AsColumns(const Layout& layout, int64_t storage_size) {
  if (layout.shape.size() == storage_size) return ColumnRange{1, 0, 1};
  const int64_t end = layout.offset + layout.shape.cols();
  if (layout.shape.rows() * layout.row_stride != storage_size || end > layout.row_stride) {
    return std::nullopt;
  }
  return ColumnRange{layout.row_stride, layout.offset, end};
}

}  // namespace

GradientSum::GradientSum(const std::shared_ptr<const Storage>& storage)
    : identity_(storage), size_(storage->size), dtype_(storage->dtype), device_(storage->device) {}

void GradientSum::BeginTotal() {
  if (total_ == nullptr) return;
  // A pass that fails leaves nothing that can be used.
  earlier_passes_ = std::exchange(total_->passes, 0);
  // Deferred work shares its launch only if it has buffers to overwrite. So a small gradient is
  // summed apart, and added at the end.
  constexpr int64_t kMostApart = int64_t{1} << 20;
  if (earlier_passes_ > 0 && size_ <= kMostApart) return;
  buffer_ = total_->sum;
  if (earlier_passes_ > 0) written_ = {true};
}

void GradientSum::FinishTotal() {
  if (total_ == nullptr) return;
  const Tensor& sum = total_->sum;
  const bool apart = !buffer_.defined() || buffer_.storage() != sum.storage();
  if (reached_ || !apart) ZeroUnwritten();
  if (reached_ && apart) sum.AddFrom(buffer_.Reshape(sum.shape()));
  buffer_ = sum;
  written_ = {true};
  total_->passes = earlier_passes_ + 1;
  total_->reached |= reached_;
}

void GradientSum::Release() {
  if (!kept_) buffer_ = {};
}

Tensor GradientSum::Claim(const Layout& layout) {
  const std::optional<ColumnRange> columns = AsColumns(layout, size_);
  if (!columns) return {};
  if (written_.empty()) written_.assign(columns->width, false);
  if (std::ssize(written_) != columns->width) return {};
  const auto first = written_.begin() + columns->begin;
  const auto last = written_.begin() + columns->end;
  if (std::find(first, last, true) != last) return {};
  std::fill(first, last, true);
  reached_ = true;
  Allocate();
  return buffer_.View(layout);
}

std::pair<Tensor, Tensor> GradientSum::ClaimBeyond(const Layout& layout) {
  const std::shared_ptr<const Tensor> slopes = slopes_.lock();
  if (slopes == nullptr || source_ == nullptr || kept_ || cut_ != nullptr) return {};
  return {source_->Claim(layout), slopes->View(layout)};
}

Tensor GradientSum::Writable(const Layout& layout) {
  reached_ = true;
  return Own(layout);
}

Tensor GradientSum::Own(const Layout& layout) {
  Settle();
  if (IsShared()) buffer_ = buffer_.Clone();
  adopted_ = false;
  return Read(layout);
}

Tensor GradientSum::GiveUpShared(const Layout& layout) {
  if (!IsShared() || layout.shape.size() != size_) return {};
  Tensor sum = Read(layout);
  buffer_ = {};
  written_.clear();
  adopted_ = false;
  return sum;
}

Tensor GradientSum::Read(const Layout& layout) {
  ZeroUnwritten();
  return buffer_.View(layout);
}

void GradientSum::Add(const Layout& layout, const Tensor& gradient) {
  Settle();
  const bool whole = gradient.size() == size_ && gradient.storage()->size == size_;
  reached_ = true;
  if (written_.empty() && total_ == nullptr && whole && gradient.dtype() == dtype_) {
    buffer_ = gradient;
    written_ = {true};
    adopted_ = true;
  } else if (const Tensor untouched = Claim(layout); untouched.defined()) {
    untouched.CopyFrom(gradient);
  } else {
    Writable(layout).AddFrom(gradient);
  }
}

void GradientSum::Await(std::shared_ptr<DeferredWork> work) { awaited_.push_back(std::move(work)); }

void GradientSum::Settle() {
  for (const std::shared_ptr<DeferredWork>& work : awaited_) work->Finish();
}

void GradientSum::Allocate() {
  if (!buffer_.defined()) buffer_ = Tensor::Empty({size_}, dtype_, device_);
}

void GradientSum::ZeroUnwritten() {
  Settle();
  Allocate();
  if (written_.empty()) written_ = {false};
  const int64_t width = std::ssize(written_);
  const Tensor matrix = buffer_.Reshape({size_ / width, width});
  auto gap = written_.begin();
  while ((gap = std::find(gap, written_.end(), false)) != written_.end()) {
    const auto gap_end = std::find(gap, written_.end(), true);
    matrix.Columns(gap - written_.begin(), gap_end - written_.begin()).SetZero();
    gap = gap_end;
  }
  written_ = {true};
}

}  // namespace reel::internal
