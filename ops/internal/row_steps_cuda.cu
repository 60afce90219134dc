// Up to a warp shares a stretch of a row, and keeps all of it in registers. Bound by memory.
#include "reel/ops/internal/row_steps.cuh"

namespace reel::internal {
namespace {

constexpr int kStepThreads = 128;

template <int kLanes, int kCount, typename Steps>
struct StepsBlock {
  static constexpr int kRows = kStepThreads / kLanes;
  static constexpr int kStretch = kLanes * kCount * Pack::kSize;

  __device__ void operator()() const {
    const auto row = static_cast<int>(blockIdx.x / stretches * kRows + threadIdx.x / kLanes);
    const int begin = static_cast<int>(blockIdx.x % stretches) * kStretch;
    const RowShare<kCount> share(kLanes, row, begin, row < rows ? cols : 0);
    steps.Apply(share, steps.NoiseKey(), share.Load(steps.x), share.Load(second));
  }

  Steps steps;
  // What Apply takes beside x.
  Panel second;
  int rows;
  int cols;
  unsigned stretches;
};

template <typename Steps>
void LaunchSteps(CudaContext& context, const Steps& steps, const Panel& second, const Panel& out) {
  // Only a norm needs the whole of a row in one stretch.
  WithRowShare(steps.norm ? out.cols : std::min(out.cols, 256), [&]<int kLanes, int kCount>() {
    using Block = StepsBlock<kLanes, kCount, Steps>;
    const int64_t stretches = CeilDiv(out.cols, Block::kStretch);
    ForEachBlock<kStepThreads>(
        context, {CeilDiv(out.rows, Block::kRows) * stretches, 1, kStepThreads},
        Block{steps, second, out.rows, out.cols, static_cast<unsigned>(stretches)});
  });
}

}  // namespace

void ApplySteps(CudaContext& context, const RowSteps& steps, const Tensor& out) {
  const ForwardSteps forward(steps, out);
  LaunchSteps(context, forward, forward.factor, forward.out);
}

void ApplyStepsBackward(CudaContext& context, const RowSteps& steps, const Tensor& dout,
                        const StepGradients& gradients) {
  const BackwardSteps backward(steps, gradients);
  LaunchSteps(context, backward, Panel(dout), backward.dx);
}

}  // namespace reel::internal
