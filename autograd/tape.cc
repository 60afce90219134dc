#include "reel/autograd/tape.h"

#include <algorithm>
#include <mutex>
#include <string>

#include <absl/cleanup/cleanup.h>

#include "reel/autograd/gradient_sum.h"
#include "reel/core/context.h"
#include "reel/core/error.h"
#include "reel/core/internal/change_log.h"
#include "reel/core/internal/scopes.h"
#include "reel/core/internal/tape_hooks.h"
#include "reel/core/internal/whole.h"
#include "reel/core/profile.h"

namespace reel {
namespace {

using internal::ChangeLog;
using internal::CoversStorage;
using internal::GradientSum;
using internal::Lineage;

thread_local Tape* innermost_tape = nullptr;

std::string BackwardOf(const std::string& op) { return "the backward pass of " + op; }

constexpr const char* kMadeElsewhere =
    "was computed from a recorded value on another thread or another tape, and no gradient can "
    "pass back. Compute it on this tape, or Detach it";
constexpr const char* kIsGradient =
    "depends on a gradient from another tape, and gradients have no gradients. Detach it";
constexpr const char* kEscaped =
    "was made inside Recompute, which passes gradients only through its results";

bool IsCopy(const std::string& op) { return op == "To" || op == "Clone" || op == "Contiguous"; }

// In one order on all threads.
std::vector<std::unique_lock<std::recursive_mutex>> LockAll(std::vector<GradientTotal*> totals) {
  std::ranges::sort(totals);
  std::vector<std::unique_lock<std::recursive_mutex>> locks;
  locks.reserve(totals.size());
  for (GradientTotal* total : totals) locks.emplace_back(total->mutex);
  return locks;
}

void RecordCopy(std::string_view op, const Tensor& copy, const Tensor& source) {
  Record(op, copy, {source},
         [device = source.device()](const Tensor& dy, Gradient& dx) { dx.Add(dy.To(device)); });
}

}  // namespace

void Gradient::Add(const Tensor& gradient) {
  if (sum_ == nullptr) return;
  Require(gradient.shape() == layout_.shape && gradient.device() == device_ &&
              IsFloat(gradient.dtype()),
          "Gradient", gradient, " cannot be the gradient of ", dtype_, layout_.shape, " on ",
          device_);
  Require(!pending_.defined(), "Gradient", "one input was given two gradients");
  pending_ = gradient;
}

Tensor Gradient::Overwrite() {
  if (sum_ != nullptr && !aliased_) {
    if (Tensor untouched = sum_->Claim(layout_); untouched.defined()) return untouched;
  }
  Tensor scratch = Scratch();
  Add(scratch);
  return scratch;
}

Gradient::Destination Gradient::OverwriteOrAdd() {
  if (sum_ == nullptr || aliased_) return {Overwrite(), false};
  if (const Tensor untouched = sum_->Claim(layout_); untouched.defined()) return {untouched, false};
  return {sum_->Writable(layout_), true};
}

Gradient::Update Gradient::Rewrite() {
  if (sum_ != nullptr && !aliased_) {
    if (Tensor shared = sum_->GiveUpShared(layout_); shared.defined())
      return {std::move(shared), Overwrite()};
  }
  const auto [tensor, add] = OverwriteOrAdd();
  return {add ? tensor : Tensor(), tensor};
}

Gradient::Sloped Gradient::OverwriteSloped() {
  if (sum_ != nullptr && !aliased_) {
    if (auto [tensor, slopes] = sum_->ClaimBeyond(layout_); tensor.defined())
      return {tensor, slopes};
  }
  return {Overwrite()};
}

Tensor Gradient::OverwriteLater(std::shared_ptr<internal::DeferredWork> work) {
  Tensor buffer = Overwrite();
  if (sum_ != nullptr) sum_->Await(std::move(work));
  return buffer;
}

Tensor Gradient::Scratch() const { return Tensor::Empty(layout_.shape, dtype_, device_); }

struct Tape::Entry {
  ChangeLog::Moment moment;
  const Storage* output;
  GradientSum* output_sum;
  Layout output_layout;
  std::vector<Gradient> inputs;
  BackwardFunction backward;
};

Tape::Tape()
    : outer_(std::exchange(innermost_tape, this)),
      recorder_(std::make_shared<internal::Recorder>(internal::Recorder{RecordCopy})),
      changes_(std::make_unique<ChangeLog>()),
      hooks_(std::make_unique<internal::TapeHooks>()) {}

Tape::~Tape() { internal::Unlink(this, innermost_tape, &Tape::outer_); }

void Tape::Watch(const Tensor& tensor) {
  Require(IsFloat(tensor.dtype()), "Watch", tensor, " cannot have a gradient");
  Require(state_ == State::kRecording, "Watch", "this tape has already been run");
  Require(MarkOn(tensor) || !changes_->WasRead(tensor), "Watch", "an op has already used ", tensor,
          ", so a part of its gradient would be missing; watch it first");
  GradientSum* sum = Admit(tensor);
  (sum != nullptr ? *sum : Track(tensor)).Keep();
}

void Tape::Watch(const Tensor& tensor, const Tensor& gradient) {
  Watch(tensor, std::make_shared<GradientTotal>(gradient));
}

void Tape::Watch(const Tensor& tensor, std::shared_ptr<GradientTotal> total) {
  const Tensor& gradient = total->sum;
  Require(CoversStorage(tensor) && CoversStorage(gradient) && gradient.shape() == tensor.shape() &&
              gradient.dtype() == tensor.dtype() && gradient.device() == tensor.device(),
          "Watch", gradient, " cannot hold the gradient of ", tensor, "; neither may be a view");
  Require(!gradient.read_only(), "Watch", "the gradient's buffer ", gradient, " is read-only");
  Watch(tensor);
  GradientSum& sum = *Find(tensor);
  Require(sum.total() == nullptr || sum.total()->sum.storage() == gradient.storage(), "Watch",
          "the gradient of ", tensor, " already goes to another buffer, as of a second optimizer");
  sum.KeepIn(std::move(total));
}

void Tape::Backward(const Tensor& output, const Tensor& seed) {
  const GradientSum* sum = Admit(output);
  if (state_ != State::kRecording) {
    Fail(sum != nullptr && !sum->maker().empty() ? BackwardOf(sum->maker()) : "Backward",
         "this tape has already been run and freed; record the forward pass again on a new one");
  }
  Require(sum != nullptr, "Backward", output, " does not depend on any watched tensor");
  Require(seed.defined() ? seed.shape() == output.shape() : output.size() == 1, "Backward", output,
          " needs a seed of its shape, got ", seed);
  const Tensor start =
      seed.defined() ? seed : Tensor::Full(output.shape(), 1, output.dtype(), output.device());
  if (!seed.defined()) hooks_->NoteOne(start);
  changes_->Close();
  Propagate({&output, 1}, {&start, 1});
}

void Tape::Seal() {
  state_ = State::kSealed;
  recorder_.reset();
  changes_->Seal();
  hooks_->Leave();
  internal::Unlink(this, innermost_tape, &Tape::outer_);
}

void Tape::Propagate(std::span<const Tensor> outputs, std::span<const Tensor> seeds) {
  if (state_ == State::kSealed) changes_->Resume();
  state_ = State::kBegun;
  recorder_.reset();
  // No tape records the ops that backward functions call.
  const absl::Cleanup end = [this, outer = std::exchange(innermost_tape, nullptr)] {
    innermost_tape = outer;
    hooks_->EndPass();
  };
  std::vector<GradientTotal*> totals;
  for (const auto& sum : sums_) {
    if (sum->total() != nullptr) totals.push_back(sum->total().get());
  }
  const auto locks = LockAll(totals);
  // No op saved those, though backward functions get to see them.
  for (const GradientTotal* total : totals) changes_->Forget(total->sum);
  for (const auto& sum : sums_) sum->BeginTotal();
  for (size_t i = 0; i < outputs.size(); ++i) {
    GradientSum* sum = Find(outputs[i]);
    if (sum == nullptr || !seeds[i].defined()) continue;
    if (sum->cut() != nullptr) Fail("Backward", outputs[i], " ", sum->cut());
    others_.CutFrom(seeds[i].storage()->lineage, kIsGradient);
    // A seed may have been filled in at any time, unless an op has saved it too.
    sum->Add(outputs[i].layout(), changes_->HasChanged(seeds[i]) ? seeds[i].Clone() : seeds[i]);
  }
  for (; !entries_.empty(); entries_.pop_back()) Run(std::move(entries_.back()));
  hooks_->FinishDeferred();
  for (const auto& sum : sums_) sum->FinishTotal();
  for (const GradientTotal* total : totals)
    total->sum.storage()->lineage.CutFrom(others_, kIsGradient);
  state_ = State::kFinished;
}

void Tape::Run(Entry entry) const {
  if (!entry.output_sum->reached()) return;
  const std::string& op = entry.output_sum->maker();
  const TraceScope trace(op, Pass::kBackward);
  if (changes_->ChangedSince(entry.moment, entry.output, entry.output_layout))
    Fail(BackwardOf(op), "its result has since been changed in place");
  try {
    const ChangeLog::Guard guard(*changes_, entry.moment);
    entry.backward(entry.output_sum->Read(entry.output_layout), entry.inputs);
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    Fail(BackwardOf(op), error.what());
  }
  // Let go first: a gradient that was merely passed on can then be added to in place.
  entry.backward = nullptr;
  entry.output_sum->Release();
  for (Gradient& input : entry.inputs) {
    if (input.pending_.defined()) input.sum_->Add(input.layout_, std::exchange(input.pending_, {}));
    if (input && input.sum_->cut() != nullptr && input.sum_->reached())
      Fail(BackwardOf(op), "its input ", input.dtype_, input.layout_.shape, " ", input.sum_->cut());
  }
}

Tensor Tape::GradientOf(const Tensor& tensor) const {
  GradientSum* sum = Find(tensor);
  Require(sum != nullptr && sum->kept(), "GradientOf", tensor, " is not being watched");
  Require(state_ >= State::kBegun, "GradientOf", "call Backward first");
  Require(state_ == State::kFinished, "GradientOf",
          "Backward failed, so the gradients are incomplete");
  Tensor gradient = sum->Own(tensor.layout());
  gradient.storage()->lineage.CutFrom(others_, kIsGradient);
  return gradient;
}

bool Tape::Reached(const Tensor& tensor) const {
  const GradientSum* sum = Find(tensor);
  return sum != nullptr && sum->reached();
}

Tape* Tape::Recording(std::span<const Tensor> inputs) {
  for (const Tensor& input : inputs) ChangeLog::NoteRead(input);
  for (Tape* tape = Innermost(); tape != nullptr; tape = tape->Outer()) {
    const auto is_on_it = [&](const Tensor& input) { return tape->MarkOn(input).has_value(); };
    if (std::ranges::any_of(inputs, is_on_it)) return tape;
  }
  const auto is_marked = [](const Tensor& input) {
    return input.defined() && !input.storage()->lineage.Marks().empty();
  };
  return std::ranges::any_of(inputs, is_marked) ? &Bystander() : nullptr;
}

void Tape::Append(std::string_view op, const Tensor& output, std::span<const Tensor> inputs,
                  BackwardFunction backward) {
  const GradientSum* before = Find(output);
  Require(IsFloat(output.dtype()) &&
              (before == nullptr || before->cut() != nullptr || IsCopy(before->maker())),
          op, "a recorded output must be a new float tensor, got ", output);
  for (const Tensor& input : inputs) NoteOtherTapes(input, output);
  if (state_ != State::kRecording) return;

  std::vector<Gradient> slots(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    Gradient& slot = slots[i];
    slot.sum_ = Admit(inputs[i]);
    slot.layout_ = inputs[i].layout();
    slot.dtype_ = inputs[i].dtype();
    slot.device_ = inputs[i].device();
    slot.aliased_ = std::ranges::any_of(std::span(slots).first(i), [&](const Gradient& earlier) {
      return earlier.sum_ == slot.sum_ && MayOverlap(earlier.layout_, slot.layout_);
    });
    if (!slot) continue;
    for (Excerpt* excerpt : excerpts_) excerpt->NoteRead(inputs[i]);
  }
  for (Excerpt* excerpt : excerpts_) excerpt->made.insert(output.storage().get());
  GradientSum& sum = Track(output);
  sum.set_maker(op);
  entries_.push_back({changes_->Tick(), &output.storage()->owner(), &sum, output.layout(),
                      std::move(slots), std::move(backward)});
}

void Tape::OfferSlopes(const Tensor& output, std::weak_ptr<const Tensor> slopes) {
  if (entries_.empty() || entries_.back().output_sum != Find(output)) return;
  const Entry& entry = entries_.back();
  const std::shared_ptr<const Tensor> given = slopes.lock();
  // A reader's view of the output must be the same view of the other two.
  const auto is_alike = [&](const Layout& layout, DType dtype) {
    return layout == output.layout() && dtype == output.dtype();
  };
  if (entry.inputs.size() != 1 || given == nullptr || !CoversStorage(output)) return;
  const Gradient& input = entry.inputs.front();
  if (input && input.sum_->size() == output.size() && is_alike(input.layout_, input.dtype_) &&
      is_alike(given->layout(), given->dtype()))
    entry.output_sum->OfferSlopes(input.sum_, std::move(slopes));
}

void Tape::NoteOtherTapes(const Tensor& input, const Tensor& output) {
  if (!input.defined()) return;
  for (const Lineage::Mark& mark : input.storage()->lineage.Marks()) {
    if (mark.tape.lock() == recorder_) continue;
    output.storage()->lineage.Set({mark.tape, mark.cut != nullptr ? mark.cut : kMadeElsewhere});
    others_.Set({mark.tape, kIsGradient});
  }
}

void Tape::Excerpt::NoteRead(const Tensor& input) {
  if (!made.contains(input.storage().get()) &&
      std::ranges::count(read, input.storage(), &Tensor::storage) == 0)
    read.push_back(input);
}

Tape::Excerpt Tape::Observe(const std::function<void()>& work) {
  Excerpt excerpt = {.first_entry = entries_.size()};
  excerpts_.push_back(&excerpt);
  const absl::Cleanup end = [this] { excerpts_.pop_back(); };
  const ChangeLog::Moment start = changes_->Tick();
  work();
  excerpt.older = changes_->OlderReadSince(start);
  excerpt.changes_older = changes_->OlderChangedSince(start);
  return excerpt;
}

void Tape::Rewind(const Excerpt& excerpt) {
  for (; entries_.size() > excerpt.first_entry; entries_.pop_back())
    entries_.back().output_sum->set_cut(kEscaped);
}

Tape* Tape::Innermost() {
  Tape* tape = innermost_tape;
  return tape == nullptr || tape->state_ == State::kRecording ? tape : tape->Outer();
}

Tape* Tape::Outer() const {
  return outer_ == nullptr || outer_->state_ == State::kRecording ? outer_ : outer_->Outer();
}

Tape& Tape::Bystander() {
  thread_local Tape tape;
  if (tape.state_ == State::kRecording) tape.Seal();
  return tape;
}

std::optional<Lineage::Mark> Tape::MarkOn(const Tensor& tensor) const {
  if (!tensor.defined() || recorder_ == nullptr) return std::nullopt;
  for (const Lineage::Mark& mark : tensor.storage()->lineage.Marks()) {
    if (mark.tape.lock() == recorder_) return mark;
  }
  return std::nullopt;
}

GradientSum* Tape::Find(const Tensor& tensor) const {
  if (!tensor.defined()) return nullptr;
  const auto found = sums_by_storage_.find(tensor.storage().get());
  return found != sums_by_storage_.end() ? found->second : nullptr;
}

GradientSum* Tape::Admit(const Tensor& tensor) {
  GradientSum* sum = Find(tensor);
  const std::optional<Lineage::Mark> mark = MarkOn(tensor);
  if (!mark || mark->cut == nullptr) return sum;
  if (sum == nullptr) sum = &Track(tensor);
  sum->set_cut(mark->cut);
  return sum;
}

GradientSum& Tape::Track(const Tensor& tensor) {
  tensor.storage()->lineage.Set({recorder_});
  sums_.push_back(std::make_unique<GradientSum>(tensor.storage()));
  return *(sums_by_storage_[tensor.storage().get()] = sums_.back().get());
}

}  // namespace reel
