#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "reel/autograd/gradient_total.h"
#include "reel/core/tensor.h"

namespace reel {
namespace internal {
class ChangeLog;
class DeferredWork;
class GradientSum;
class Recomputation;
class TapeHooks;
}  // namespace internal

class Pullback;

// Where a backward function puts the gradient of one of its op's inputs. It makes one of the
// calls below, or none if the gradient is zero. Buffers have the input's shape and dtype, and their
// rows may be strided.
class Gradient {
 public:
  struct Destination {
    Tensor tensor;
    bool add = false;
  };

  struct Update {
    // Undefined where it would be zero. It may be `after` itself.
    Tensor before;
    Tensor after;
  };

  struct Sloped {
    Tensor tensor;
    // If defined, the caller multiplies its gradient by these, element by element.
    Tensor slopes;
  };

  // False if nothing needs this gradient, so that the work can be skipped. The calls stay valid.
  explicit operator bool() const { return sum_ != nullptr; }

  // Contributes a finished tensor, of any float dtype. The caller must not change it afterwards.
  void Add(const Tensor& gradient);
  // A buffer that the caller fills completely.
  Tensor Overwrite();
  // That, or a buffer that the caller adds to, whichever saves a pass over memory.
  Destination OverwriteOrAdd();
  // For a kernel that fills `after` with `before` plus its share. Where the sum so far is a tensor
  // that others hold too, as after a residual connection, that saves copying it.
  Update Rewrite();
  // As Overwrite, for a kernel that can also take its gradient back through the activation that
  // made the input. That saves the activation's own pass; see Tape::OfferSlopes.
  Sloped OverwriteSloped();

 private:
  friend class Tape;
  friend class internal::DeferredWork;

  Tensor OverwriteLater(std::shared_ptr<internal::DeferredWork> work);
  Tensor Scratch() const;

  internal::GradientSum* sum_ = nullptr;
  Layout layout_;
  DType dtype_ = DType::kF32;
  Device device_;
  // Whether another input of the same op may overlap this one.
  bool aliased_ = false;
  // Added to the sum once the backward function has returned.
  Tensor pending_;
};

// Records the ops that this thread runs while the tape is in scope, and differentiates them:
//
//   Tape tape;
//   tape.Watch(weight);
//   tape.Backward(Loss(weight));
//   Tensor gradient = tape.GradientOf(weight);
//
// An op is recorded on the innermost tape on whose watched tensors it depends. If a gradient needs
// anything that the tape has not recorded, Backward throws an Error that names the op. That may be
// a change in place, the work of another thread or tape, or a gradient of a gradient.
class Tape {
 public:
  using BackwardFunction = std::function<void(const Tensor&, std::span<Gradient>)>;

  Tape();
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  // Asks for the gradient of `tensor`. It throws if an op has used that since the tape began.
  void Watch(const Tensor& tensor);
  // Also says where it goes. Backward overwrites `gradient`, with zeros if there is none.
  void Watch(const Tensor& tensor, const Tensor& gradient);
  void Watch(const Tensor& tensor, std::shared_ptr<GradientTotal> total);

  // Runs the tape in reverse, once, freeing each op's saved tensors as it goes. `seed`
  // is the gradient of `output`; a scalar needs none.
  void Backward(const Tensor& output, const Tensor& seed = {});

  // The gradient of a watched tensor, or of a view of one, after Backward.
  Tensor GradientOf(const Tensor& tensor) const;
  // Whether that came from the output, and is not just zeros for want of any path.
  bool Reached(const Tensor& tensor) const;

  // The tape on which an op on these inputs would be recorded, if any.
  static Tape* Recording(std::span<const Tensor> inputs);
  static Tape* Recording(std::initializer_list<Tensor> inputs) {
    return Recording(std::span(inputs.begin(), inputs.size()));
  }

  // What Record, below, calls.
  void Append(std::string_view op, const Tensor& output, std::span<const Tensor> inputs,
              BackwardFunction backward);

  // Says that the op just recorded only multiplies its gradient by `slopes`, so that those who read
  // `output` may do that for it. The offer ends with `slopes`. It is ignored unless the op has one
  // input, and all three are whole tensors of one shape and dtype.
  void OfferSlopes(const Tensor& output, std::weak_ptr<const Tensor> slopes);

  internal::TapeHooks& hooks() const { return *hooks_; }

 private:
  friend class Pullback;
  friend class internal::Recomputation;

  struct Entry;
  enum class State : uint8_t { kRecording, kSealed, kBegun, kFinished };

  // The ops of a stretch of the tape.
  struct Excerpt {
    void NoteRead(const Tensor& input);

    size_t first_entry = 0;
    std::unordered_set<const Storage*> made;
    // A view of each storage on the tape that they read and did not make.
    std::vector<Tensor> read;
    // All storages from before them that they read, constants too, and whether they changed any.
    std::vector<std::weak_ptr<const Storage>> older;
    bool changes_older = false;
  };

  // The innermost that still records, and the same among those around this one.
  static Tape* Innermost();
  Tape* Outer() const;
  // Records nothing, but marks the results of ops on values that only other threads record.
  static Tape& Bystander();

  std::optional<internal::Lineage::Mark> MarkOn(const Tensor& tensor) const;
  internal::GradientSum* Find(const Tensor& tensor) const;
  // The same, for a tensor that may depend on the tape without having been recorded.
  internal::GradientSum* Admit(const Tensor& tensor);
  internal::GradientSum& Track(const Tensor& tensor);
  void NoteOtherTapes(const Tensor& input, const Tensor& output);

  Excerpt Observe(const std::function<void()>& work);
  // Drops the entries of the latest excerpt.
  void Rewind(const Excerpt& excerpt);

  // Stops recording, and ends the scope early.
  void Seal();
  // An output that is not on the tape, or has no seed, is passed over.
  void Propagate(std::span<const Tensor> outputs, std::span<const Tensor> seeds);
  void Run(Entry entry) const;

  Tape* outer_;
  State state_ = State::kRecording;
  // Null once it has stopped recording.
  std::shared_ptr<const internal::Recorder> recorder_;
  std::unique_ptr<internal::ChangeLog> changes_;
  std::vector<Entry> entries_;
  std::vector<std::unique_ptr<internal::GradientSum>> sums_;
  // Gradients are kept by storage, so a view's gradient is the same view of its base's.
  std::unordered_map<const Storage*, internal::GradientSum*> sums_by_storage_;
  // The other tapes that its gradients depend on.
  internal::Lineage others_;
  std::vector<Excerpt*> excerpts_;
  std::unique_ptr<internal::TapeHooks> hooks_;
};

// Makes an op differentiable. `output` is a new tensor, which may have begun as a copy. `backward`
// takes its gradient, and a Gradient for each input, which may be undefined; it captures whatever
// it needs from the forward pass:
//
//   Record("Square", y, {x}, [x](const Tensor& dy, Gradient& dx) { dx.Add(Scale(x * dy, 2)); });
template <size_t kInputs, typename Backward>
void Record(std::string_view op, const Tensor& output, const Tensor (&inputs)[kInputs],
            Backward backward) {
  Tape* tape = Tape::Recording(std::span<const Tensor>(inputs));
  if (tape == nullptr) return;
  tape->Append(op, output, inputs,
               [backward = std::move(backward)](const Tensor& incoming, std::span<Gradient> slots) {
                 [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
                   backward(incoming, slots[kIndex]...);
                 }(std::make_index_sequence<kInputs>());
               });
}

}  // namespace reel
