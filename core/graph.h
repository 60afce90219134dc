#pragma once

#include <functional>
#include <span>
#include <vector>

#include "reel/core/tensor.h"

namespace reel {

// Work that is queued once and replayed many times: a CUDA graph on a GPU, and a plain call on the
// CPU. Making one runs nothing.
//
// The work must not read tensors on the host or copy from it. What it allocates comes from a pool
// that the graph owns. What it uses from outside is bound by address, so it must outlive the graph,
// as must the current context, and be changed only in place.
class Graph {
 public:
  explicit Graph(std::function<void()> work);

  void Replay() const { replay_(); }

 private:
  std::function<void()> replay_;
};

// Fixed addresses for a graph's inputs, all of them refilled by a single copy.
class InputBuffer {
 public:
  // Replaces each defined tensor by a copy that lives in one new buffer on the current device.
  explicit InputBuffer(std::span<Tensor* const> tensors);

  // Gives those copies the values of CPU tensors of the same types, in the same order. It does not
  // wait for the device: work that was queued earlier still sees the old values.
  void Load(std::span<Tensor* const> tensors) const;

 private:
  Tensor buffer_;
  std::vector<Tensor> slots_;
};

}  // namespace reel
